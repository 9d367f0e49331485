#include "backends/cpu/gemm/micro_kernel.hpp"

namespace planish::cpu {

// One line for each file of micro-kernels. Earlier ones are preferred, as kernels and as formats.
// clang-format off
#define PLANISH_MICRO_KERNEL_FILES(FILE) \
  FILE(rounded_micro_kernels)            \
  FILE(packed_bf16_micro_kernels)        \
  FILE(float16_micro_kernels)            \
  FILE(interleaved_micro_kernels)        \
  FILE(fp32_micro_kernels)               \
  FILE(block_micro_kernels)              \
  FILE(int8_micro_kernels)
// clang-format on

#define PLANISH_DECLARE(function) MicroKernels function();
PLANISH_MICRO_KERNEL_FILES(PLANISH_DECLARE)

const MicroKernels& micro_kernels() {
  static const MicroKernels kKernels = [] {
    MicroKernels all;
#define PLANISH_APPEND(function) \
  std::ranges::copy_if(function(), std::back_inserter(all), &MicroKernel::is_supported);
    PLANISH_MICRO_KERNEL_FILES(PLANISH_APPEND)
    return all;
  }();
  return kKernels;
}

const MicroKernel& choose_micro_kernel(const GemmProblem& problem) {
  for (const MicroKernel& kernel : micro_kernels()) {
    if (kernel.is_chosen && kernel.format->name == problem.weights.format &&
        (kernel.suits == nullptr || kernel.suits(problem)))
      return kernel;
  }
  fail(ErrorCode::internal, "no micro-kernel takes weights in the format {}", problem.weights.format);
}

const WeightFormat& choose_format(const FormatRequest& request) {
  const WeightFormat* asked = nullptr;
  for (const MicroKernel& kernel : micro_kernels()) {
    // Asking may mean a pass over the weights.
    if (std::exchange(asked, kernel.format) == kernel.format) continue;
    if (asked->suits != nullptr && asked->suits(request)) return *asked;
  }
  return kFp32Format;
}

const WeightFormat& run_time_format(Precision precision) {
  for (const MicroKernel& kernel : micro_kernels()) {
    if (kernel.format->pack_panel != nullptr && kernel.format->precision == precision) return *kernel.format;
  }
  return kFp32Format;
}

std::shared_ptr<const BoundKernel> bind_micro_kernel(const GemmProblem& problem, int64_t task_rows,
                                                     size_t& own_bytes) {
  const std::shared_ptr<BoundKernel> kernel = choose_micro_kernel(problem).bind(problem);
  size_t shared_bytes = 0;
  kernel->reserve(task_rows, own_bytes, shared_bytes);
  return kernel;
}

}  // namespace planish::cpu
