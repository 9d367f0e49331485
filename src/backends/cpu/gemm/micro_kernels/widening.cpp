#include "backends/cpu/gemm/micro_kernels/widening.hpp"

namespace planish::cpu {
namespace {

// A slice of widened weights stays in the first-level cache while the rows pass it.
constexpr int64_t kWidenedDepth = kDepthBlock / 2;

}  // namespace

void Widening::reserve(size_t& own_bytes) {
  floats_ = ScratchArray<float>(own_bytes, std::max(kWidenedDepth, tap_depth_) * gemm_kernels().tile_columns);
}

void Widening::multiply(const Gemm& whole, std::byte* scratch, Widen widen) const {
  const GemmKernels& kernels = gemm_kernels();
  const int64_t depth = whole.taps * whole.depth;
  // A slice takes whole taps of an indirect GEMM.
  const int64_t unit = whole.indirection != nullptr ? whole.depth : 1;
  const Parts slices(depth, ceil_div(depth / unit, std::max<int64_t>(kWidenedDepth / unit, 1)), unit);
  float* const floats = floats_.in(scratch);
  for (int64_t index = 0; index < slices.count(); ++index) {
    const Range rows = slices[index];
    Gemm slice = slice_of(whole, rows.first == 0, rows.end() == depth);
    if (whole.indirection != nullptr) {
      slice.indirection += rows.first / unit * whole.m;
      slice.taps = rows.count / unit;
    } else {
      slice.a += rows.first;
      slice.depth = rows.count;
    }
    slice.b = floats;
    slice.b_is_cached = false;
    for (int64_t column = 0; column < whole.n; column += kernels.tile_columns) {
      Gemm part = slice;
      part.n = std::min(kernels.tile_columns, whole.n - column);
      part.c += column;
      if (part.bias != nullptr) part.bias += column;
      if (part.residual != nullptr) part.residual += column;
      for (int64_t i = 0; i < part.n; i += kPanel) {
        part.next_b = static_cast<const float*>(
            widen((column + i) / kPanel, rows.first, rows.count, floats + i * rows.count));
      }
      kernels.multiply(part);
    }
  }
}

}  // namespace planish::cpu
