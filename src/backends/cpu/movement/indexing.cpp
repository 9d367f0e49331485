// Gathers and scatters. All find their places in one way, a block at a time, and then move runs of elements.
#include <atomic>
#include <cmath>
#include <cstring>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"
#include "ops/movement/common.hpp"

namespace planish::cpu {
namespace {

constexpr int64_t kPlacesAtOnce = 256;

/// The places in the data that a node's indices name. They form rows, and the place in a column of a row is
/// base(row) + column * `column_stride` + the sum of a tuple of indices, each times the stride of its axis.
class PlaceFinder {
 public:
  /// Nothing for indices of an unusual type, or for an empty tensor.
  static std::optional<PlaceFinder> of(const BindRequest& request) {
    const DType dtype = request.inputs[1]->dtype;
    if (dtype != DType::int64 && dtype != DType::int32) return std::nullopt;
    if (element_count(request.input_shape(0)) == 0 || element_count(request.input_shape(1)) == 0)
      return std::nullopt;
    return PlaceFinder(request);
  }

  int64_t count() const { return element_count(row_shape_) * width_; }
  /// The elements at each place.
  int64_t run() const { return run_; }

  /// Gives positions in elements. Returns false if an index is out of range.
  bool locate(const void* indices, Range places, int64_t* out) const {
    return is_wide_ ? locate(static_cast<const int64_t*>(indices), places, out)
                    : locate(static_cast<const int32_t*>(indices), places, out);
  }

  /// Whether each place is one element, named by one index.
  bool is_simple() const { return run_ == 1 && lengths_.size() == 1; }

  /// Where `is_simple`, this finds and copies in one pass. Returns false if an index is out of range.
  template <class Element>
  bool gather(const void* indices, Range places, const void* data, void* result) const {
    const auto* const from = static_cast<const Element*>(data);
    auto* const to = static_cast<Element*>(result);
    return is_wide_ ? gather(static_cast<const int64_t*>(indices), places, from, to)
                    : gather(static_cast<const int32_t*>(indices), places, from, to);
  }

  /// Throws for the first index that is out of range. Tasks must not throw, so the caller's thread does this.
  void refuse(const void* indices) const {
    for (int64_t i = 0; i < index_count_; ++i) {
      checked_index(
          is_wide_ ? static_cast<const int64_t*>(indices)[i] : static_cast<const int32_t*>(indices)[i],
          lengths_[i % lengths_.size()]);
    }
  }

 private:
  explicit PlaceFinder(const BindRequest& request) : is_wide_(request.inputs[1]->dtype == DType::int64) {
    const Node& node = request.node;
    const Shape data = request.input_shape(0), indices = request.input_shape(1);
    Ints strides = strides_of(data);
    index_count_ = element_count(indices);
    const bool has_tuples = node.op.ends_with("ND");
    const size_t first = has_tuples ? node.attrs.get_int("batch_dims", 0)
                                    : normalise_axis(node.attrs.get_int("axis", 0), data.size());
    const size_t end = first + (has_tuples ? indices.back() : 1);
    lengths_.assign(data.begin() + static_cast<ptrdiff_t>(first), data.begin() + static_cast<ptrdiff_t>(end));
    strides_.assign(strides.begin() + static_cast<ptrdiff_t>(first),
                    strides.begin() + static_cast<ptrdiff_t>(end));
    if (node.op.ends_with("Elements")) {
      strides[first] = 0;
      row_shape_.assign(indices.begin(), indices.end() - 1);
      row_strides_ = strides;
      column_stride_ = strides.back();
      row_indices_ = width_ = indices.back();
      return;
    }
    row_shape_ = {product(data, 0, first)};
    row_strides_ = {product(data, first, data.size())};
    run_ = product(data, end, data.size());
    width_ = has_tuples ? product(indices, first, indices.size() - 1) : index_count_;
    // Every row of a Gather takes the same indices.
    row_indices_ = has_tuples ? width_ * indices.back() : 0;
  }

  int64_t base_of(int64_t row) const {
    int64_t base = 0;
    for (size_t axis = row_shape_.size(); axis-- > 1; row /= row_shape_[axis])
      base += row % row_shape_[axis] * row_strides_[axis];
    return row_shape_.empty() ? 0 : base + row * row_strides_[0];
  }

  template <class Index>
  bool locate(const Index* indices, Range places, int64_t* out) const {
    const int64_t tuple_size = std::ssize(lengths_);
    bool is_valid = true;
    for (int64_t row = places.first / width_, column = places.first % width_, left = places.count; left > 0;
         ++row, column = 0) {
      const int64_t count = std::min(left, width_ - column), step = column_stride_;
      const int64_t start = base_of(row) + column * step;
      const Index* const tuples = indices + row * row_indices_ + column * tuple_size;
      if (tuple_size == 0) std::fill_n(out, count, start);
      for (int64_t axis = 0; axis < tuple_size; ++axis) {
        const int64_t length = lengths_[axis], stride = strides_[axis];
        for (int64_t i = 0; i < count; ++i) {
          int64_t index = tuples[i * tuple_size + axis];
          if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(length)) [[unlikely]] {
            is_valid = is_valid && index < 0 && index >= -length;
            index = is_valid ? index + length : 0;
          }
          out[i] = (axis == 0 ? start + i * step : out[i]) + index * stride;
        }
      }
      out += count;
      left -= count;
    }
    return is_valid;
  }

  template <class Index, class Element>
  bool gather(const Index* indices, Range places, const Element* from, Element* to) const {
    const int64_t length = lengths_[0], stride = strides_[0], step = column_stride_;
    // Bytes may alias anything, so the members are read once.
    const int64_t width = width_, row_indices = row_indices_,
                  row_stride = row_shape_.size() == 1 ? row_strides_[0] : -1;
    to += places.first;
    for (int64_t row = places.first / width, column = places.first % width, left = places.count; left > 0;
         ++row, column = 0) {
      const int64_t count = std::min(left, width - column);
      const Index* next = indices + row * row_indices + column;
      const Element* line = from + (row_stride >= 0 ? row * row_stride : base_of(row)) + column * step;
      for (const Element* const end = to + count; to < end; line += step) {
        int64_t index = *next++;
        if (static_cast<uint64_t>(index) >= static_cast<uint64_t>(length)) [[unlikely]] {
          if (index >= 0 || index < -length) return false;
          index += length;
        }
        *to++ = line[index * stride];
      }
      left -= count;
    }
    return true;
  }

  bool is_wide_;
  Shape row_shape_;
  Ints row_strides_;
  int64_t width_ = 0, column_stride_ = 0, run_ = 1;
  /// From one row's indices to the next's, and in all.
  int64_t row_indices_ = 0, index_count_ = 0;
  /// Of the axes that a tuple indexes.
  Ints lengths_, strides_;
};

/// Moves `count` runs between the places of one tensor and a dense list. `size` is that of an element.
struct Move {
  const int64_t* places;
  int64_t count, run, size;
  const std::byte* from;
  std::byte* to;
};
using Mover = void (*)(const Move&);

/// With a constant `kBytes`, the copy is one instruction. 0 stands for any size.
template <bool kGathers, int64_t kBytes>
void copy_runs(const Move& given) {
  const Move move = given;
  const int64_t bytes = kBytes > 0 ? kBytes : move.run * move.size;
  for (int64_t i = 0; i < move.count; ++i) {
    const int64_t place = move.places[i] * move.size;
    std::memcpy(move.to + (kGathers ? i * bytes : place), move.from + (kGathers ? place : i * bytes), bytes);
  }
}

template <bool kGathers>
Mover copier(int64_t bytes) {
  switch (bytes) {
    case 1:
      return copy_runs<kGathers, 1>;
    case 2:
      return copy_runs<kGathers, 2>;
    case 4:
      return copy_runs<kGathers, 4>;
    case 8:
      return copy_runs<kGathers, 8>;
    case 16:
      return copy_runs<kGathers, 16>;
    default:
      return copy_runs<kGathers, 0>;
  }
}

/// Calls `visit(places, positions)` on blocks of a range. Returns false at an index that is out of range.
template <class Visit>
bool for_each_block(const PlaceFinder& finder, const void* indices, Range range, Visit visit) {
  std::array<int64_t, kPlacesAtOnce> positions;
  for (int64_t first = range.first; first < range.end(); first += kPlacesAtOnce) {
    const Range places{first, std::min(kPlacesAtOnce, range.end() - first)};
    count_work(places.count * finder.run());
    if (!finder.locate(indices, places, positions.data())) return false;
    visit(places, positions.data());
  }
  return true;
}

using ElementGather = bool (PlaceFinder::*)(const void*, Range, const void*, void*) const;

ElementGather element_gather(int64_t size) {
  if (size == 1) return &PlaceFinder::gather<std::array<std::byte, 1>>;
  if (size == 2) return &PlaceFinder::gather<std::array<std::byte, 2>>;
  if (size == 4) return &PlaceFinder::gather<std::array<std::byte, 4>>;
  if (size == 8) return &PlaceFinder::gather<std::array<std::byte, 8>>;
  return nullptr;
}

struct Gathering {
  void run(const Frame& frame) const {
    std::atomic<bool> is_valid = true;
    parallel_for.run(frame, parts.count(), [&](int64_t part, std::byte* /*scratch*/) {
      if (gather_elements != nullptr) {
        if (!(finder.*gather_elements)(frame.inputs[1], parts[part], frame.inputs[0], frame.outputs[0]))
          is_valid = false;
        return;
      }
      const auto gather = [&](Range places, const int64_t* positions) {
        copy({positions, places.count, finder.run(), size, frame.input<std::byte>(0),
              frame.output<std::byte>() + places.first * finder.run() * size});
      };
      if (!for_each_block(finder, frame.inputs[1], parts[part], gather)) is_valid = false;
    });
    if (!is_valid) finder.refuse(frame.inputs[1]);
  }

  PlaceFinder finder;
  int64_t size;
  Mover copy;
  /// Null unless the places are simple.
  ElementGather gather_elements;
  Parts parts;
  ParallelFor parallel_for;
};

Call bind_gather(const BindRequest& request) {
  const std::optional<PlaceFinder> finder = PlaceFinder::of(request);
  if (!finder) return {};
  const auto size = static_cast<int64_t>(element_size(request.inputs[0]->dtype));
  const double cycles =
      static_cast<double>(finder->count()) * (3 + static_cast<double>(finder->run() * size) / 8);
  const size_t threads = threads_for(cycles, request.threads);
  return call_of(
      Gathering{*finder, size, copier<true>(finder->run() * size),
                finder->is_simple() ? element_gather(size) : nullptr,
                Parts::for_threads(finder->count(), threads, cycles), ParallelFor(request, threads)},
      "gather");
}

template <class T>
using Unsigned =
    typename std::conditional_t<std::is_integral_v<T>, std::make_unsigned<T>, std::type_identity<T>>::type;

template <class T, Function kFunction>
void combine_runs(const Move& given) {
  const Move move = given;
  const auto* update = reinterpret_cast<const T*>(move.from);
  if constexpr (std::is_same_v<T, float>) {
    static const MapKernel kernel = map_kernels().find(kFunction);
    for (int64_t i = 0; move.run >= kPanel && i < move.count; ++i, update += move.run) {
      float* const run = reinterpret_cast<float*>(move.to) + move.places[i];
      kernel({}, run, update, update, run, move.run);
    }
    if (move.run >= kPanel) return;
  }
  for (int64_t i = 0; i < move.count; ++i) {
    T* value = reinterpret_cast<T*>(move.to) + move.places[i];
    for (const T* const end = update + move.run; update < end; ++update, ++value) {
      const T a = *value, b = *update;
      if constexpr (kFunction == "Add"_fn)
        *value = static_cast<T>(static_cast<Unsigned<T>>(a) + static_cast<Unsigned<T>>(b));
      if constexpr (kFunction == "Mul"_fn)
        *value = static_cast<T>(static_cast<Unsigned<T>>(a) * static_cast<Unsigned<T>>(b));
      if constexpr (kFunction == "Max"_fn) *value = a < b || std::isnan(b) ? b : a;
      if constexpr (kFunction == "Min"_fn) *value = b < a || std::isnan(b) ? b : a;
    }
  }
}

template <class T>
Mover combiner(std::string_view reduction) {
  if (reduction == "add") return combine_runs<T, "Add"_fn>;
  if (reduction == "mul") return combine_runs<T, "Mul"_fn>;
  if (reduction == "max") return combine_runs<T, "Max"_fn>;
  return reduction == "min" ? combine_runs<T, "Min"_fn> : nullptr;
}

/// Each task owns a part of the output, and makes the updates that fall in it, in their order.
struct Scattering {
  void run(const Frame& frame) const {
    std::atomic<bool> is_valid = true;
    parallel_for.run(frame, parts.count(), [&](int64_t index, std::byte* /*scratch*/) {
      const Range part = parts[index];
      std::memcpy(frame.output<std::byte>() + part.first * size,
                  frame.input<std::byte>(0) + part.first * size, part.count * size);
      const auto is_ours = [&](int64_t position) { return position >= part.first && position < part.end(); };
      const auto scatter = [&](Range places, const int64_t* positions) {
        for (int64_t first = 0, end = 0; first < places.count; first = end + 1) {
          end = parts.count() == 1
                    ? places.count
                    : std::find_if_not(positions + first, positions + places.count, is_ours) - positions;
          write({positions + first, end - first, finder.run(), size,
                 frame.input<std::byte>(2) + (places.first + first) * finder.run() * size,
                 frame.output<std::byte>()});
        }
      };
      if (!for_each_block(finder, frame.inputs[1], {0, finder.count()}, scatter)) is_valid = false;
    });
    if (!is_valid) finder.refuse(frame.inputs[1]);
  }

  PlaceFinder finder;
  int64_t size;
  Mover write;
  Parts parts;
  ParallelFor parallel_for;
};

Call bind_scatter(const BindRequest& request) {
  const std::optional<PlaceFinder> finder = PlaceFinder::of(request);
  if (!finder) return {};
  const DType dtype = request.inputs[0]->dtype;
  const auto size = static_cast<int64_t>(element_size(dtype));
  const std::string_view reduction = request.node.attrs.get_string("reduction", "none");
  const Mover write = reduction == "none"       ? copier<false>(finder->run() * size)
                      : dtype == DType::float32 ? combiner<float>(reduction)
                      : dtype == DType::float64 ? combiner<double>(reduction)
                      : dtype == DType::int64   ? combiner<int64_t>(reduction)
                      : dtype == DType::int32   ? combiner<int32_t>(reduction)
                                                : nullptr;
  if (write == nullptr) return {};
  // Every task reads all the indices, so several pay only where each index stands for much work.
  const int64_t count = element_count(request.output_shape());
  const double cycles = static_cast<double>((count + finder->count() * finder->run()) * size) / 8;
  const size_t threads =
      cycles > 16 * static_cast<double>(finder->count()) ? threads_for(cycles, request.threads) : 1;
  return call_of(Scattering{*finder, size, write, Parts(count, static_cast<int64_t>(threads), finder->run()),
                            ParallelFor(request, threads)},
                 "scatter");
}

}  // namespace

StepKinds indexing_steps() {
  return {{"Gather", bind_gather},
          {"GatherElements", bind_gather},
          {"GatherND", bind_gather},
          {"ScatterElements", bind_scatter},
          {"ScatterND", bind_scatter}};
}

}  // namespace planish::cpu
