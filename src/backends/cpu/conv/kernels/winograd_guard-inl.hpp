// The test that each output of Winograd's method must pass before it is stored. See `WinogradGuard`.
#if defined(PLANISH_WINOGRAD_GUARD_INL) == defined(HWY_TARGET_TOGGLE)
#ifdef PLANISH_WINOGRAD_GUARD_INL
#undef PLANISH_WINOGRAD_GUARD_INL
#else
#define PLANISH_WINOGRAD_GUARD_INL
#endif

#include "backends/cpu/conv/kernels/winograd.hpp"
#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {

/// The channels that are judged together. One output can be near zero by chance, but hardly all of these. No
/// group of a convolution is narrower, so they all read the same inputs.
using Segment = hn::CappedTag<float, 8>;
inline constexpr int64_t kSegmentLanes = hn::MaxLanes(Segment());

/// `energy` is the sum of the squares of a tile's products. The result is what the square of an output, times
/// its gain, must reach in at least one channel.
template <class Tag>
HWY_INLINE hn::Vec<Tag> noise_limit(Tag tag, hn::Vec<Tag> energy, hn::Vec<Tag> gains, float noise_floor) {
  return hn::SumOfLanes(tag, energy * gains) * hn::Set(tag, noise_floor);
}

/// Subtracting makes it false for any limit that is not finite.
template <class V>
HWY_INLINE auto reaches(V square, V gains, V limit) {
  return hn::MulSub(square, gains, limit) >= hn::Zero(hn::DFromV<V>());
}

/// A quick test that nearly all tiles pass, and no tile with an output to reject: each segment has a channel
/// in which even the least square of an output reaches the limit.
HWY_INLINE bool is_plainly_sound(Vec least_square, Vec gains, Vec limit) {
  const auto passes = reaches(least_square, gains, limit);
  if constexpr (kLanes == kSegmentLanes) return !hn::AllFalse(Floats(), passes);
  std::array<uint8_t, 8> segments{};
  hn::StoreMaskBits(Floats(), passes, segments.data());
  return segments[0] != 0 && segments[1] != 0;
}

/// Adds the bias and the residual to sums, clamps them and stores them.
template <class Tag>
HWY_INLINE void store_result(Tag tag, hn::Vec<Tag> sums, const WinogradStore& to, int64_t position,
                             int64_t channel) {
  auto result = sums + hn::LoadU(tag, to.bias + channel);
  if (to.residual != nullptr) result += hn::LoadU(tag, to.residual + position + channel);
  result = at_most(at_least(result, hn::Set(tag, to.clamp.low)), hn::Set(tag, to.clamp.high));
  hn::StoreU(result, tag, to.out + position + channel);
}

/// One vector of channels of a tile that has failed the quick test.
struct DoubtfulTile {
  static constexpr int64_t kMaxOutputs = 16;

  HWY_INLINE void add(int64_t position, Vec values) {
    positions[count] = position;
    store(values, sums[count++]);
  }

  /// Stores the outputs that pass, and lists the others from `guard.rejected` on. That has `listed` entries
  /// of this tile already, which are none or one for each output; the result is how many it has afterwards.
  HWY_NOINLINE int64_t settle(const WinogradStore& to, int64_t channel, const WinogradGuard& guard,
                              int64_t listed) const {
    for (int64_t i = listed; i < count; ++i) guard.rejected[i] = {positions[i], 0};
    const Segment tag;
    for (int64_t lane = 0; lane < kLanes; lane += kSegmentLanes, channel += kSegmentLanes) {
      const auto gains = hn::LoadU(tag, guard.gains + channel);
      const auto limit = noise_limit(tag, hn::LoadU(tag, energy + lane), gains, guard.noise_floor);
      for (int64_t i = 0; i < count; ++i) {
        const auto values = hn::LoadU(tag, sums[i] + lane);
        if (hn::AllFalse(tag, reaches(values * values, gains, limit))) {
          guard.rejected[i].channels |= ((uint64_t{1} << kSegmentLanes) - 1) << channel;
        } else {
          store_result(tag, values, to, positions[i], channel);
        }
      }
    }
    return count;
  }

  HWY_ALIGN float energy[kLanes];
  HWY_ALIGN float sums[kMaxOutputs][kLanes];
  int64_t positions[kMaxOutputs];
  int64_t count = 0;
};

}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
