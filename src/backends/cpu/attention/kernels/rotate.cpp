#include "backends/cpu/attention/kernels/rotate.hpp"

#include "backends/cpu/simd/targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/attention/kernels/rotate.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/simd/simd-inl.hpp"

HWY_BEFORE_NAMESPACE();
namespace planish::cpu::HWY_NAMESPACE {
namespace {

void rotate_row(const Rotation& rotation, const float* x, const float* cosines, const float* sines,
                float* out) {
  const int64_t pairs = rotation.pairs, second = rotation.second_angle;
  if (rotation.is_interleaved) {
    int64_t i = 0;
    for (; i + kLanes <= pairs; i += kLanes) {
      Vec a, b;
      hn::LoadInterleaved2(Floats(), x + 2 * i, a, b);
      hn::StoreInterleaved2(a * load(cosines + i) - b * load(sines + i),
                            b * load(cosines + i) + a * load(sines + i), Floats(), out + 2 * i);
    }
    for (; i < pairs; ++i) {
      out[2 * i] = x[2 * i] * cosines[i] - x[2 * i + 1] * sines[i];
      out[2 * i + 1] = x[2 * i + 1] * cosines[i] + x[2 * i] * sines[i];
    }
  } else {
    for_each_vector(pairs, [&](int64_t i, auto io) HWY_ATTR {
      const Vec a = io.load(x + i), b = io.load(x + pairs + i);
      io.store(a * io.load(cosines + i) - b * io.load(sines + i), out + i);
      io.store(b * io.load(cosines + second + i) + a * io.load(sines + second + i), out + pairs + i);
    });
  }
  for_each_vector(rotation.size - 2 * pairs, [&](int64_t i, auto io) HWY_ATTR {
    io.store(io.load(x + 2 * pairs + i), out + 2 * pairs + i);
  });
}

RotateKernels make_table() {
  return {rotate_row};
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(RotateKernels, rotate_kernels)
}
#endif
