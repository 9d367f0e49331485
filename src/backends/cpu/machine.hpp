// The model of the processor behind every estimate of time: how many threads a step is worth, and which
// algorithm is cheapest. The figures are rough, and are the same on every machine so that choices are too.
#pragma once

#include <algorithm>
#include <array>
#include <string_view>

#include "backends/cpu/gemm/kernels/fp32.hpp"

namespace planish::cpu {

namespace machine {

/// Two units of eight float32 lanes.
inline constexpr double kFloatMultiplyAddsPerCycle = 16;
/// The same units on pairs of 16-bit values: int16, or bf16 where there is a dot product for it.
inline constexpr double kPairMultiplyAddsPerCycle = 32;
/// With a dot product of four bytes: VNNI, or NEON's SDOT.
inline constexpr double kInt8DotMultiplyAddsPerCycle = 64;
/// What one core reads from main memory.
inline constexpr double kMemoryBytesPerCycle = 5;
/// Handing work to a spinning thread, and fetching its results from its cache, costs a few thousand cycles.
inline constexpr double kMinCyclesPerThread = 20'000;
/// A few milliseconds, which leaves room for page faults and for estimates that are far too low.
inline constexpr double kMaxCyclesPerTask = 4e6;

/// For a kernel that reaches this share of the float32 peak. Winograd's method, counted by the flops of the
/// direct method, passes 1.
inline double cycles_at(double share_of_peak, double flops) {
  return flops / (2 * kFloatMultiplyAddsPerCycle * share_of_peak);
}

/// With fewer rows than a register tile has, loading the weights is what takes the time.
inline double gemm_cycles(int64_t m, int64_t n, int64_t k,
                          double multiply_adds_per_cycle = kFloatMultiplyAddsPerCycle) {
  return static_cast<double>(std::max(m, kTileRows)) * static_cast<double>(n * k) / multiply_adds_per_cycle;
}

/// What an engine can be compiled for. A target is an instruction set, and its packing is tuned for the
/// extensions that most of its processors have. The engine runs without them too.
struct Target {
  std::string_view name;
  bool expects_int8_dot = false;
  bool expects_bf16_dot = false;
  /// Empty unless the paired GEMM is chosen on some of its processors.
  PairPattern pairs{};
  bool skips_zeros = false;
};

inline constexpr std::array<Target, 4> kTargets{{{"avx512", true, true, kAvx512Pairs, true},
                                                 {.name = "avx2", .pairs = kAvx2Pairs, .skips_zeros = true},
                                                 {"neon", true, true},
                                                 {"portable"}}};

/// Any other name, such as the empty one, expects nothing.
inline Target target_named(std::string_view name) {
  const auto* const found = std::ranges::find(kTargets, name, &Target::name);
  return found != kTargets.end() ? *found : Target{name};
}

}  // namespace machine

}  // namespace planish::cpu
