// Which instruction sets the kernels are compiled for, and which one runs. Include it before Highway.
#pragma once

#include <cstdint>
#include <string_view>

// Each target costs a compilation of every kernel; these would add little to their neighbours.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)

namespace planish::cpu {

enum class Isa : uint8_t { avx512, avx2, neon, portable };

std::string_view to_string(Isa isa);

/// The best that the processor has, or a lower one that `PLANISH_ISA` names. Throws if that is no name of
/// one.
Isa active_isa();

template <class Table>
Table table_for_isa(Table (*portable)(), Table (*neon)(), Table (*avx2)(), Table (*avx512)()) {
  switch (active_isa()) {
    case Isa::avx512:
      return avx512();
    case Isa::avx2:
      return avx2();
    case Isa::neon:
      return neon();
    default:
      return portable();
  }
}

}  // namespace planish::cpu

/// Defines `name()`, which gives what the active target's `make_table()` does.
#define PLANISH_EXPORT_KERNELS(Table, name)                                                \
  const Table& name() {                                                                    \
    static const Table table =                                                             \
        table_for_isa<Table>(HWY_CHOOSE_FALLBACK(make_table), HWY_CHOOSE_NEON(make_table), \
                             HWY_CHOOSE_AVX2(make_table), HWY_CHOOSE_AVX3(make_table));    \
    return table;                                                                          \
  }
