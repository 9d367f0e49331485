#include "backends/cpu/selection/kernels/selection.hpp"
#include <cstring>
#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/selection/kernels/selection.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

int64_t count_true(const uint8_t* flags, int64_t count) {
  const hn::ScalableTag<uint8_t> bytes;
  constexpr auto kStep = static_cast<int64_t>(hn::MaxLanes(bytes));
  int64_t zeros = 0, i = 0;
  for (; i + kStep <= count; i += kStep)
    zeros += static_cast<int64_t>(hn::CountTrue(bytes, hn::LoadU(bytes, flags + i) == hn::Zero(bytes)));
  for (; i < count; ++i) zeros += flags[i] == 0 ? 1 : 0;
  return count - zeros;
}

/// Skips each block for which `is_empty(first)` holds, and has no branch within the others.
template <int64_t kBlock, class IsEmpty, class Passes>
HWY_INLINE int64_t list_passing(int64_t count, int64_t* positions, IsEmpty is_empty, Passes passes) {
  int64_t listed = 0;
  count_work(count);
  for (int64_t first = 0; first < count; first += kBlock) {
    if (first + kBlock <= count && is_empty(first)) continue;
    for (int64_t i = first; i < HWY_MIN(first + kBlock, count); ++i) {
      positions[listed] = i;
      listed += passes(i) ? 1 : 0;
    }
  }
  return listed;
}

int64_t list_true(const uint8_t* flags, int64_t count, int64_t* positions) {
  const auto are_all_false = [=](int64_t first) PLANISH_INLINE {
    uint64_t words[2];
    std::memcpy(words, flags + first, sizeof(words));
    return (words[0] | words[1]) == 0;
  };
  return list_passing<16>(count, positions, are_all_false,
                          [=](int64_t i) PLANISH_INLINE { return flags[i] != 0; });
}

int64_t list_at_least(const float* scores, int64_t count, float threshold, int64_t* positions) {
  const auto are_all_low = [=](int64_t first) PLANISH_INLINE {
    return hn::AllFalse(Floats(), splat(threshold) <= load(scores + first));
  };
  return list_passing<kLanes>(count, positions, are_all_low,
                              [=](int64_t i) PLANISH_INLINE { return scores[i] >= threshold; });
}

// The arithmetic is the reference kernel's, step for step, since an overlap can equal its threshold.
bool overlaps(const Corners& given, const BoxBlock* blocks, int64_t count, float threshold) {
  const Corners box = given;
  const Vec area = splat((box.bottom - box.top) * (box.right - box.left));
  count_work(count);
  for (int64_t first = 0; first < count; first += kLanes) {
    const BoxBlock& block = blocks[first / kPanel];
    const int64_t i = first % kPanel;
    const Vec top = load(block.top + i), left = load(block.left + i), bottom = load(block.bottom + i),
              right = load(block.right + i);
    const Vec height = at_most(splat(box.bottom), bottom) - at_least(splat(box.top), top);
    const Vec width = at_most(splat(box.right), right) - at_least(splat(box.left), left);
    const auto meets = hn::And(height > splat(0), width > splat(0));
    const Vec shared = height * width;
    if (!hn::AllFalse(Floats(), hn::And(meets, shared / (area + (bottom - top) * (right - left) - shared) >
                                                   splat(threshold))))
      return true;
  }
  return false;
}

SelectionKernels make_table() {
  return {count_true, list_true, list_at_least, overlaps};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(SelectionKernels, selection_kernels)
}
#endif
