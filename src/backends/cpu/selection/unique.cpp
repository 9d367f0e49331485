// Unique, of all elements. A hash table finds the different ones, and only those are sorted.
#include "backends/cpu/selection/kernels/sort_key.hpp"
#include "backends/cpu/selection/selection.hpp"
#include "base/cancellation.hpp"
#include "ops/support/mix.hpp"

namespace planish::cpu {
namespace {

struct Distinct {
  uint64_t key;
  int64_t first, count;
};

template <class T>
void run_unique(DynamicFrame& frame) {
  const std::span<const T> values = frame.input(0).values<T>();
  const int64_t size = std::ssize(values);
  // The table holds one more than a position among the distinct values, so that 0 is an empty place.
  const uint64_t mask = std::bit_ceil(2 * values.size()) - 1;
  auto* const table = frame.scratch<uint32_t>(static_cast<int64_t>(mask + 1));
  std::fill_n(table, mask + 1, 0);
  auto* const distinct = frame.scratch<Distinct>(size);
  auto* const inverse = frame.has_output(2) ? frame.output<int64_t>(2, {size}) : frame.scratch<int64_t>(size);
  uint32_t found = 0;
  for (int64_t i = 0; i < size; ++i) {
    const uint64_t key = key_of(values[i]);
    uint64_t place = mix(key) & mask;
    for (; table[place] != 0 && distinct[table[place] - 1].key != key; place = (place + 1) & mask)
      count_work(1);
    if (table[place] == 0) {
      distinct[found] = {key, i, 0};
      table[place] = ++found;
    }
    Distinct& entry = distinct[table[place] - 1];
    ++entry.count;
    inverse[i] = entry.first;
  }

  const std::span listed(distinct, found);
  if (frame.attrs().get_bool("sorted", true)) {
    std::sort(listed.begin(), listed.end(), [](const Distinct& a, const Distinct& b) {
      count_work(1);
      return a.key < b.key;
    });
  }
  const auto give = [&]<class Element>(size_t output, Element /*type*/, auto element) {
    if (frame.has_output(output))
      std::ranges::transform(listed, frame.output<Element>(output, {found}), element);
  };
  give(0, T{}, [&](const Distinct& entry) { return values[entry.first]; });
  give(1, int64_t{}, &Distinct::first);
  give(3, int64_t{}, &Distinct::count);
  if (!frame.has_output(2)) return;
  // The table is free now, to map each first position to its place in the result.
  for (uint32_t place = 0; place < found; ++place) table[distinct[place].first] = place;
  for (int64_t& entry : std::span(inverse, size)) entry = table[entry];
}

}  // namespace

DynamicCall unique_call(const Node& node, const Tensor& input) {
  if (node.attrs.has("axis") || input.size() >= INT32_MAX) return {};
  const DType dtype = input.dtype();
  const auto run = dtype == DType::float32   ? run_unique<float>
                   : dtype == DType::float64 ? run_unique<double>
                   : dtype == DType::int64   ? run_unique<int64_t>
                   : dtype == DType::int32   ? run_unique<int32_t>
                                             : nullptr;
  return {run, "unique"};
}

}  // namespace planish::cpu
