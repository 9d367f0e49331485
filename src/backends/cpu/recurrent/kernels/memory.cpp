#include "backends/cpu/recurrent/kernels/memory.hpp"
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/recurrent/kernels/memory.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

void update(const MemoryUpdate& given) {
  constexpr int kWide = 4;
  const MemoryUpdate step = given;
  const auto update_columns = [&]<int kCount>(int64_t first, auto io) PLANISH_INLINE {
    const auto at = [&](int64_t row, int v) { return step.state + row * step.columns + first + v * kLanes; };
    Vec changes[kCount];
    PLANISH_UNROLL for (Vec& change : changes) change = splat(0);
    for (int64_t row = 0; step.rate != nullptr && row < step.rows; ++row) {
      PLANISH_UNROLL for (int v = 0; v < kCount; ++v) changes[v] =
          fma(io.load(at(row, v)), step.key[row] * step.decays[row], changes[v]);
    }
    PLANISH_UNROLL for (int v = 0; v < kCount; ++v) changes[v] =
        (io.load(step.value + first + v * kLanes) - changes[v]) *
        splat(step.rate != nullptr ? *step.rate : 1);
    for (int64_t row = 0; row < step.rows; ++row) {
      const Vec key = splat(step.key[row]), decay = splat(step.decays[row]);
      PLANISH_UNROLL for (int v = 0; v < kCount; ++v)
          io.store(fma(changes[v], key, io.load(at(row, v)) * decay), at(row, v));
    }
  };
  int64_t done = 0;
  for (; done + kWide * kLanes <= step.columns; done += kWide * kLanes)
    update_columns.template operator()<kWide>(done, Whole());
  for_each_vector(step.columns - done, [&](int64_t i, auto io) PLANISH_INLINE {
    update_columns.template operator()<1>(done + i, io);
  });
}

MemoryKernels make_table() {
  return {update};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(MemoryKernels, memory_kernels)
}
#endif
