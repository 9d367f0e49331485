#include "backends/cpu/movement/boxes.hpp"

#include <cstring>

#include "backends/cpu/movement/kernels/transpose.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/shape.hpp"

namespace planish::cpu {
namespace {

constexpr double kCopiedBytesPerCycle = 8;
// The elements of a matrix that is worth a call of the vector kernel.
constexpr int64_t kMinTransposed = 16;
alignas(16) constexpr std::array<std::byte, 16> kZero{};

void copy_box(const Box& box, DType dtype, Range part, const std::byte* from, std::byte* to) {
  const auto size = static_cast<int64_t>(element_size(dtype));
  from += (box.from_offset + part.first * box.from_strides[0]) * size;
  to += (box.to_offset + part.first * box.to_strides[0]) * size;
  const size_t rank = box.shape.size();
  if (box.is_dense()) {
    if (from != to && part.count > 0) std::memcpy(to, from, static_cast<size_t>(part.count * size));
    return;
  }
  std::array<int64_t, kMaxRank> shape;
  std::ranges::copy(box.shape, shape.begin());
  shape[0] = part.count;
  const IntSpan sizes(shape.data(), rank);
  const size_t read_axis = std::ranges::find(box.from_strides, 1) - box.from_strides.begin();
  const size_t written_axis = std::ranges::find(box.to_strides, 1) - box.to_strides.begin();
  const auto transpose = transpose_kernels().of(size);
  if (transpose == nullptr || read_axis == rank || written_axis == rank || read_axis == written_axis ||
      sizes[read_axis] * sizes[written_axis] < kMinTransposed)
    return strided_copy(dtype, sizes, from, box.from_strides, to, box.to_strides);

  // The two dense axes make a matrix for the vector kernel to transpose.
  const int64_t columns = std::exchange(shape[read_axis], 1), rows = std::exchange(shape[written_axis], 1);
  std::array<int64_t, kMaxRank> counters{};
  const std::span index(counters.data(), rank);
  do {
    count_work(rows * columns / kPanel);
    transpose(from + offset_of(index, box.from_strides) * size, box.from_strides[written_axis], rows, columns,
              to + offset_of(index, box.to_strides) * size, box.to_strides[read_axis]);
  } while (planish::advance(index, sizes));
}

}  // namespace

Call copy_boxes(const BindRequest& request, std::vector<Box> boxes) {
  const DType dtype = request.inputs[0]->dtype;
  const size_t size = element_size(dtype);
  double bytes = 0;
  for (Box& box : boxes) {
    box.simplify();
    bytes += static_cast<double>(element_count(box.shape)) * static_cast<double>(size);
  }
  const bool all_dense = std::ranges::all_of(boxes, &Box::is_dense);
  std::vector<size_t> from_offsets;
  std::vector<size_t> to_offsets;
  for (const Box& box : boxes) {
    from_offsets.push_back(static_cast<size_t>(box.from_offset) * size);
    to_offsets.push_back(static_cast<size_t>(box.to_offset) * size);
  }
  const bool joins = request.node.is("Concat") || request.node.is("Pad");
  if (all_dense && !joins) return {.output_offsets = std::move(from_offsets)};

  const size_t threads = threads_for(bytes / kCopiedBytesPerCycle, request.threads);
  const int64_t shares = Parts::for_threads(INT32_MAX, threads, bytes / kCopiedBytesPerCycle).count();
  Call call{.kernel = "copy"};
  call.run = [=, parallel_for = ParallelFor(request, threads), list = std::move(boxes)](const Frame& frame) {
    parallel_for.run(frame, shares, [&](int64_t share, std::byte* /*scratch*/) {
      for (const Box& box : list) {
        const Parts parts(box.shape[0], shares, box.from_strides[0] == 1 ? kPanel : 1);
        if (share < parts.count())
          copy_box(box, dtype, parts[share],
                   box.input == Box::kZeros ? kZero.data() : frame.input<std::byte>(box.input),
                   frame.output<std::byte>(box.output));
      }
    });
  };
  if (all_dense && request.node.is("Concat")) call.input_offsets = std::move(to_offsets);
  return call;
}

}  // namespace planish::cpu
