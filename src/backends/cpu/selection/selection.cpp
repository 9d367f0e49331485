#include "backends/cpu/selection/selection.hpp"

#include <cstring>

#include "backends/cpu/elementwise/kernels/map.hpp"
#include "backends/cpu/selection/kernels/selection.hpp"
#include "ops/movement/common.hpp"

namespace planish::cpu {
namespace {

bool has_truth_kernel(DType dtype) {
  return dtype == DType::boolean || dtype == DType::uint8 || dtype == DType::int8 ||
         cast_kernels().converter(dtype, DType::boolean) != nullptr;
}

/// Where an input's elements are that are not zero, in row-major order.
IntSpan true_positions(DynamicFrame& frame, size_t input) {
  const Tensor& tensor = frame.input(input);
  const auto* flags = static_cast<const uint8_t*>(tensor.raw());
  if (element_size(tensor.dtype()) > 1) {
    auto* const converted = frame.scratch<uint8_t>(tensor.size());
    cast_kernels().converter(tensor.dtype(), DType::boolean)(tensor.raw(), converted, tensor.size());
    flags = converted;
  }
  const int64_t count = selection_kernels().count_true(flags, tensor.size());
  auto* const list = frame.scratch<int64_t>(count + 1);
  selection_kernels().list_true(flags, tensor.size(), list);
  return {list, static_cast<size_t>(count)};
}

void run_non_zero(DynamicFrame& frame) {
  const Shape& shape = frame.input(0).shape();
  const IntSpan positions = true_positions(frame, 0);
  auto* out = frame.output<int64_t>(0, {std::ssize(shape), std::ssize(positions)});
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

void run_compress(DynamicFrame& frame) {
  const Tensor& data = frame.input(0);
  std::array<int64_t, kMaxRank> sizes{data.size()};
  if (frame.attrs().has("axis")) std::ranges::copy(data.shape(), sizes.begin());
  const std::span shape(sizes.data(), frame.attrs().has("axis") ? data.rank() : 1);
  const size_t axis = normalise_axis(frame.attrs().get_int("axis", 0), shape.size());
  const AroundAxis slices(shape, axis);
  const IntSpan positions = true_positions(frame, 1);
  if (!positions.empty()) checked_index(positions.back(), slices.length);
  shape[axis] = std::ssize(positions);
  auto* to = static_cast<std::byte*>(frame.output(0, data.dtype(), shape));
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

DynamicCall selection_call(const DynamicFrame& frame) {
  if (!frame.has_tensor(0) || frame.input(0).size() == 0) return {};
  const Node& node = frame.node();
  const DType dtype = frame.input(0).dtype();
  if (node.is("Unique")) return unique_call(node, frame.input(0));
  if (!frame.has_output(0)) return {};
  if (node.is("NonZero") && has_truth_kernel(dtype)) return {run_non_zero, "select"};
  if (node.is("Compress") && dtype != DType::string) return {run_compress, "select"};
  if (!node.is("NonMaxSuppression")) return {};
  const auto is_float32 = [&](size_t i) {
    return !frame.has_input(i) || (frame.has_tensor(i) && frame.input(i).dtype() == DType::float32);
  };
  const bool fits = is_float32(0) && is_float32(1) && is_float32(4) && frame.input(0).size() < UINT32_MAX;
  return fits ? DynamicCall{run_suppression, "suppression"} : DynamicCall();
}

}  // namespace planish::cpu
