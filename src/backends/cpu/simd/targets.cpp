#include "backends/cpu/simd/targets.hpp"

#include <hwy/targets.h>

#include <array>
#include <cstdlib>

#include "base/fail.hpp"

namespace planish::cpu {
namespace {

constexpr std::array<std::string_view, 4> kNames{"avx512", "avx2", "neon", "portable"};

Isa choose_isa() {
  const char* const wish = std::getenv("PLANISH_ISA");
  size_t isa = 0;
  while (wish != nullptr && *wish != 0 && kNames[isa] != wish) {
    if (++isa == kNames.size()) {
      fail(ErrorCode::invalid_option, "PLANISH_ISA is \"{}\"; it must be avx512, avx2, neon or portable",
           wish);
    }
  }
  constexpr std::array<int64_t, 3> kTargets{HWY_AVX3, HWY_AVX2, HWY_NEON};
#if HWY_ARCH_X86
  const int64_t usable = hwy::SupportedTargets() & HWY_TARGETS;
#else
  // Every 64-bit Arm has NEON.
  const int64_t usable = HWY_TARGETS;
#endif
  while (isa < kTargets.size() && (usable & kTargets[isa]) == 0) ++isa;
  return static_cast<Isa>(isa);
}

}  // namespace

std::string_view to_string(Isa isa) {
  return kNames.at(static_cast<size_t>(isa));
}

Isa active_isa() {
  static const Isa isa = choose_isa();
  return isa;
}

}  // namespace planish::cpu
