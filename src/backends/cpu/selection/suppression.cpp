// NonMaxSuppression. Each class filters its scores, and takes from a heap only as many as it needs.
#include <bit>
#include <cmath>

#include "backends/cpu/selection/kernels/selection.hpp"
#include "backends/cpu/selection/selection.hpp"
#include "backends/cpu/tasks.hpp"
#include "base/convert.hpp"

namespace planish::cpu {
namespace {

Corners corners_of(const float* box, bool is_centred) {
  if (is_centred) return {box[0] - box[2] / 2, box[1] - box[3] / 2, box[0] + box[2] / 2, box[1] + box[3] / 2};
  return {std::min(box[0], box[2]), std::min(box[1], box[3]), std::max(box[0], box[2]),
          std::max(box[1], box[3])};
}

/// A number that is higher for a better score, and among equal scores for an earlier box.
int64_t rank_key(float score, int64_t index) {
  const auto bits = std::bit_cast<int32_t>(score);
  return (bits < 0 ? int64_t{INT32_MIN} - bits : bits) * (int64_t{1} << 32) + (UINT32_MAX - index);
}

struct Suppression {
  /// Returns how many of one class's boxes it keeps.
  int64_t keep(const float* boxes, const float* scores, int64_t* heap, BoxBlock* blocks,
               uint32_t* kept) const {
    int64_t* end = heap + selection_kernels().list_at_least(scores, count, lowest_score, heap);
    for (int64_t& entry : std::span(heap, end)) entry = rank_key(scores[entry], entry);
    std::make_heap(heap, end);
    int64_t size = 0;
    while (end > heap && size < most) {
      std::pop_heap(heap, end--);
      const uint32_t index = UINT32_MAX - static_cast<uint32_t>(*end);
      const Corners box = corners_of(boxes + int64_t{4} * index, is_centred);
      if (selection_kernels().overlaps(box, blocks, size, threshold)) continue;
      BoxBlock& block = blocks[size / kPanel];
      const int64_t place = size % kPanel;
      // Nothing reaches below minus infinity, so an empty place overlaps no box.
      if (place == 0) std::ranges::fill((block = {}).bottom, -kInfinity);
      block.top[place] = box.top;
      block.left[place] = box.left;
      block.bottom[place] = box.bottom;
      block.right[place] = box.right;
      kept[size++] = index;
    }
    return size;
  }

  int64_t count, most;
  float threshold, lowest_score;
  bool is_centred;
};

/// The lowest that is above the threshold.
float lowest_score(const DynamicFrame& frame) {
  if (!frame.has_input(4)) return -kInfinity;
  const auto threshold = static_cast<float>(to_double(frame.input(4)));
  return threshold < kInfinity ? std::nextafter(threshold, kInfinity) : NAN;
}

}  // namespace

void run_suppression(DynamicFrame& frame) {
  Workers& workers = frame.workers();
  const Tensor& scores = frame.input(1);
  const int64_t classes = scores.dim(1), count = scores.dim(2), rows = scores.dim(0) * classes;
  const Suppression suppression{
      count, std::clamp<int64_t>(frame.has_input(2) ? to_int(frame.input(2)) : 0, 0, count),
      static_cast<float>(frame.has_input(3) ? to_double(frame.input(3)) : 0), lowest_score(frame),
      frame.attrs().get_bool("center_point_box")};
  require(suppression.threshold >= 0 && suppression.threshold <= 1,
          "iou_threshold must be from 0 to 1, but is {}", suppression.threshold);

  size_t own_bytes = 0;
  const ScratchArray<int64_t> heap(own_bytes, count + 1);
  const ScratchArray<BoxBlock> blocks(own_bytes, ceil_div(suppression.most, kPanel));
  const bool is_shared = rows > 1 && threads_for(static_cast<double>(scores.size()), workers.count()) > 1;
  auto* const scratch =
      frame.scratch<std::byte>(static_cast<int64_t>(own_bytes * (is_shared ? workers.count() : 1)));
  // Each row has the number that it keeps, and then their indices.
  auto* const lists = frame.scratch<uint32_t>(rows * (suppression.most + 1));
  const auto list_of = [&](int64_t row) { return lists + row * (suppression.most + 1); };
  const auto suppress = [&](int64_t row, size_t worker) {
    std::byte* const own = scratch + worker * own_bytes;
    *list_of(row) = static_cast<uint32_t>(
        suppression.keep(frame.input(0).data<float>() + row / classes * count * 4,
                         scores.data<float>() + row * count, heap.in(own), blocks.in(own), list_of(row) + 1));
  };
  if (is_shared) workers.for_each_cancellable(rows, suppress);
  for (int64_t row = 0; !is_shared && row < rows; ++row) suppress(row, 0);

  int64_t total = 0;
  for (int64_t row = 0; row < rows; ++row) total += *list_of(row);
  auto* out = frame.output<int64_t>(0, {total, 3});
  for (int64_t row = 0; row < rows; ++row) {
    for (const uint32_t index : std::span(list_of(row) + 1, *list_of(row)))
      out = std::ranges::copy(std::array<int64_t, 3>{row / classes, row % classes, index}, out).out;
  }
}

}  // namespace planish::cpu
