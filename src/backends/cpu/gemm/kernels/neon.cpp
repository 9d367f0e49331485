#include "backends/cpu/gemm/kernels/neon.hpp"

#ifdef __aarch64__

#include "backends/cpu/simd/targets.hpp"
#include "base/cancellation.hpp"
#include "base/os/os.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/gemm/kernels/neon.cpp"
#include <hwy/foreach_target.h>

#include "backends/cpu/gemm/kernels/float16-inl.hpp"

#if HWY_TARGET == HWY_NEON
#include "backends/cpu/gemm/kernels/interleaved-inl.hpp"
#include "backends/cpu/gemm/kernels/mmla-inl.hpp"
#endif

namespace planish::cpu::HWY_NAMESPACE {
namespace {

NeonKernels make_table() {
#if HWY_TARGET == HWY_NEON
  return {multiply_interleaved,
          os::has_extension(os::Extension::neon_i8mm) ? multiply_int8_matrices : nullptr,
          os::has_extension(os::Extension::bfloat16_dot) ? multiply_bf16_matrices : nullptr};
#else
  return {};
#endif
}

}  // namespace
}  // namespace planish::cpu::HWY_NAMESPACE

#if HWY_ONCE
namespace planish::cpu {
PLANISH_EXPORT_KERNELS(NeonKernels, neon_kernels)
}
#endif

#else

const planish::cpu::NeonKernels& planish::cpu::neon_kernels() {
  static constexpr NeonKernels kNone;
  return kNone;
}

#endif
