// What an x86 processor says of itself, which is the same on every system.
#include "base/compiler.hpp"
#include "base/os/os.hpp"

#ifdef PLANISH_X86_64

#ifdef _MSC_VER
#include <intrin.h>
#else
#include <cpuid.h>
#endif

namespace planish::os {
namespace {

struct CpuidLeaf {
  uint32_t eax, ebx, ecx, edx;
};

CpuidLeaf cpuid(int leaf, int subleaf = 0) {
  CpuidLeaf result{};
#ifdef _MSC_VER
  __cpuidex(reinterpret_cast<int*>(&result), leaf, subleaf);
#else
  __cpuid_count(leaf, subleaf, result.eax, result.ebx, result.ecx, result.edx);
#endif
  return result;
}

struct Identity {
  bool is_amd;
  uint32_t family;
  /// Subleaves 0 and 1 of leaf 7.
  CpuidLeaf features{}, later_features{};
};

/// In a virtual machine each CPUID takes microseconds, so it is asked once.
const Identity& identity() {
  static const Identity kIdentity = [] {
    constexpr uint32_t kAmd = 0x68747541;  // "Auth", of "AuthenticAMD".
    const CpuidLeaf vendor = cpuid(0);
    const uint32_t version = cpuid(1).eax;
    Identity found{vendor.ebx == kAmd, (version >> 8 & 0xF) + (version >> 20 & 0xFF)};
    if (vendor.eax >= 7) found.features = cpuid(7);
    if (found.features.eax >= 1) found.later_features = cpuid(7, 1);
    return found;
  }();
  return kIdentity;
}

bool has_bit(uint32_t word, int bit) {
  return (word >> bit & 1) != 0;
}

}  // namespace

Core processor_core() {
  if (!identity().is_amd) return Core::other;
  // Zen 3 and Zen 4 are of one family, and only the later has GFNI.
  if (identity().family == 0x19) return has_bit(identity().features.ecx, 8) ? Core::zen4 : Core::zen3;
  return identity().family == 0x1A ? Core::zen5 : Core::other;
}

bool has_extension(Extension extension) {
  switch (extension) {
    case Extension::avx_vnni:
      return has_bit(identity().later_features.eax, 4);
    case Extension::avx512_vnni:
      return has_bit(identity().features.ecx, 11);
    case Extension::bfloat16_dot:
      return has_bit(identity().later_features.eax, 5);
    default:
      return false;
  }
}

}  // namespace planish::os

#endif
