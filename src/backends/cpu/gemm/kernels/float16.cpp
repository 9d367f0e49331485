// float16 and bfloat16 as storage: conversions, and a GEMM of a few rows with 16-bit weights.
#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/float16.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/float16-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

template <class Format>
void widen(const uint16_t* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(Format::load(from + i), to + i);
  if (i == count) return;
  uint16_t rest[kLanes] = {};
  std::memcpy(rest, from + i, static_cast<size_t>(count - i) * sizeof(uint16_t));
  Part{count - i}.store(Format::load(rest), to + i);
}

template <class Format>
void narrow(const float* from, uint16_t* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) Format::store(load(from + i), to + i);
  if (i == count) return;
  uint16_t rest[kLanes];
  Format::store(Part{count - i}.load(from + i), rest);
  std::memcpy(to + i, rest, static_cast<size_t>(count - i) * sizeof(uint16_t));
}

template <class Format, int kWidth>
void multiply_columns(const Gemm& gemm, const uint16_t* weights, int64_t column) {
  constexpr int64_t kAhead = 32 * kPanel;
  const int64_t depth = gemm.depth;
  const int64_t panel_stride = depth * kPanel;
  for (int64_t row = 0; row < gemm.m; ++row) {
    const float* const a = gemm.a + row * gemm.a_stride;
    const uint16_t* b = weights + column / kPanel * panel_stride + column % kPanel;
    Vec sums[1][kWidth];
    clear(sums);
    for (int64_t k = 0; k < depth; ++k, b += kPanel) {
      PLANISH_UNROLL for (int v = 0; v < kWidth; ++v) {
        const uint16_t* const place = b + vector_offset(v, panel_stride);
        if (v * kLanes % kPanel == 0) prefetch(place + kAhead);
        sums[0][v] = fma(Format::load(place), a[k], sums[0][v]);
      }
    }
    store_tile(gemm, row, column, sums);
  }
}

template <class Format>
void multiply_rows(const Gemm& gemm, const uint16_t* weights) {
  // Eight sums under way keep the multipliers busy.
  constexpr int kWide = 8;
  int64_t column = 0;
  for (; column + kWide * kLanes <= gemm.n; column += kWide * kLanes)
    multiply_columns<Format, kWide>(gemm, weights, column);
  for (; column < gemm.n; column += kLanes) multiply_columns<Format, 1>(gemm, weights, column);
}

Float16Kernels make_table() {
  return {{widen<Float16>, narrow<Float16>, multiply_rows<Float16>},
          {widen<BFloat16>, narrow<BFloat16>, multiply_rows<BFloat16>}};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(Float16Kernels, float16_kernels)
}
#endif
