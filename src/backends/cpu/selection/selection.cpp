#include "backends/cpu/selection/selection.hpp"

#include <cstring>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/selection/kernels/selection.hpp"
#include "ops/movement/common.hpp"

namespace planish::cpu {
namespace {

/// Where the elements are that are not zero, in row-major order.
class TruePositions {
 public:
  TruePositions(const Tensor& tensor, Environment& environment) {
    Tensor flags = tensor;
    if (element_size(tensor.dtype()) > 1) {
      flags = environment.allocate(DType::boolean, {tensor.size()});
      cast_kernels().converter(tensor.dtype(), DType::boolean)(tensor.raw(), flags.raw(), tensor.size());
    }
    const auto* const bytes = static_cast<const uint8_t*>(flags.raw());
    list_ = environment.allocate(DType::int64, {selection_kernels().count_true(bytes, flags.size()) + 1});
    selection_kernels().list_true(bytes, flags.size(), list_.data<int64_t>());
  }

  static bool takes(DType dtype) {
    return dtype == DType::boolean || dtype == DType::uint8 || dtype == DType::int8 ||
           cast_kernels().converter(dtype, DType::boolean) != nullptr;
  }

  IntSpan span() const { return {list_.data<int64_t>(), static_cast<size_t>(list_.size() - 1)}; }

 private:
  Tensor list_;
};

void run_non_zero(KernelContext& ctx, Workers& /*workers*/) {
  const Shape& shape = ctx.input(0).shape();
  const TruePositions listed(ctx.input(0), ctx.environment());
  const IntSpan positions = listed.span();
  auto* out = ctx.allocate(0, {std::ssize(shape), std::ssize(positions)}).data<int64_t>();
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    count_work(std::ssize(positions));
    // Positions ascend, so a division is needed only on leaving a row.
    const bool is_last = axis + 1 == shape.size();
    const int64_t span = is_last ? shape[axis] : product(shape, axis + 1, shape.size());
    int64_t start = -span, index = 0;
    for (const int64_t position : positions) {
      if (position >= start + span) {
        start = position / span * span;
        index = position / span % shape[axis];
      }
      *out++ = is_last ? position - start : index;
    }
  }
}

/// With a constant `kBytes`, the copy is one instruction. 0 stands for any size.
template <size_t kBytes>
std::byte* copy_slices(const std::byte* from, IntSpan positions, size_t bytes, std::byte* to) {
  for (size_t i = 0; i < positions.size();) {
    size_t run = 1;
    while (kBytes == 0 && i + run < positions.size() && positions[i + run] == positions[i + run - 1] + 1)
      ++run;
    std::memcpy(to + i * bytes, from + positions[i] * bytes, kBytes > 0 ? kBytes : run * bytes);
    i += run;
  }
  return to + positions.size() * bytes;
}

void run_compress(KernelContext& ctx, Workers& /*workers*/) {
  const Tensor& data = ctx.input(0);
  Shape shape = ctx.attrs().has("axis") ? data.shape() : Shape{data.size()};
  const size_t axis = normalise_axis(ctx.attrs().get_int("axis", 0), shape.size());
  const AroundAxis slices(shape, axis);
  const TruePositions listed(ctx.input(1), ctx.environment());
  const IntSpan positions = listed.span();
  if (!positions.empty()) checked_index(positions.back(), slices.length);
  shape[axis] = std::ssize(positions);
  auto* to = static_cast<std::byte*>(ctx.allocate(0, std::move(shape)).raw());
  const size_t bytes = slices.inner * element_size(data.dtype());
  const auto copy = bytes == 4    ? copy_slices<4>
                    : bytes == 8  ? copy_slices<8>
                    : bytes == 16 ? copy_slices<16>
                                  : copy_slices<0>;
  for (int64_t block = 0; block < slices.outer; ++block) {
    count_work(std::ssize(positions) * slices.inner + 1);
    to =
        copy(static_cast<const std::byte*>(data.raw()) + block * slices.length * bytes, positions, bytes, to);
  }
}

}  // namespace

DynamicCall selection_call(const Node& node, std::span<const Value> inputs) {
  if (inputs.empty() || !inputs[0].is_tensor() || inputs[0].tensor().size() == 0) return {};
  const DType dtype = inputs[0].tensor().dtype();
  if (node.is("NonZero") && TruePositions::takes(dtype)) return {run_non_zero, "select"};
  if (node.is("Compress") && dtype != DType::string) return {run_compress, "select"};
  if (node.is("Unique")) return unique_call(node, inputs[0].tensor());
  if (!node.is("NonMaxSuppression")) return {};
  const auto is_float32 = [&](size_t i) {
    return i >= inputs.size() || inputs[i].is_none() ||
           (inputs[i].is_tensor() && inputs[i].tensor().dtype() == DType::float32);
  };
  const bool fits = is_float32(0) && is_float32(1) && is_float32(4) && inputs[0].tensor().size() < UINT32_MAX;
  return fits ? DynamicCall{run_suppression, "suppression"} : DynamicCall();
}

}  // namespace planish::cpu
