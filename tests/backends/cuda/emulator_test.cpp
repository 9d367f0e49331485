// That the emulator can fail: on small kernels that break each of its rules, and on faults planted in the
// real ones.
#include <mma.h>

#include "backends/cuda/emulated_engine.hpp"
#include "backends/cuda/kernels/choosy_gpu.hpp"
#include "backends/cuda/kernels/comparison.hpp"
#include "backends/cuda/kernels/teams.hpp"

namespace planish::testing {
namespace {

using Kernel = void (*)(int, cuda::Operands);

class CudaEmulator : public CudaEngine {
 protected:
  cudaError_t launch(Kernel kernel, unsigned blocks, unsigned threads, size_t shared_bytes = 0,
                     cuda::Operands operands = {}) {
    const cudaLaunchConfig_t config{blocks, threads, shared_bytes, stream, nullptr, 0};
    return cudaLaunchKernelEx(&config, kernel, 0, operands);
  }

  std::string fault_of(Kernel kernel, size_t shared_bytes = 0, cuda::Operands operands = {}) {
    emulator::reset();
    EXPECT_EQ(launch(kernel, 2, 64, shared_bytes, operands), cudaSuccess);
    const cudaError_t status = cudaStreamSynchronize(stream);
    return status == cudaSuccess ? "" : cudaGetErrorString(status);
  }

  static void nothing(int /*job*/, cuda::Operands /*operands*/) {}
};

TEST_F(CudaEmulator, RefusesLaunchesPastTheLimits) {
  EXPECT_EQ(launch(nothing, 1, 1024, 48 << 10), cudaSuccess);
  EXPECT_EQ(launch(nothing, 0, 32), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(nothing, 1U << 31, 32), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(nothing, 1, 1025), cudaErrorInvalidConfiguration);
  EXPECT_EQ(launch(nothing, 1, 32, 49 << 10), cudaErrorInvalidValue);
  EXPECT_EQ(cudaFuncSetAttribute(reinterpret_cast<void*>(nothing),
                                 cudaFuncAttributeMaxDynamicSharedMemorySize, 100 << 10),
            cudaErrorInvalidValue);
}

TEST_F(CudaEmulator, NamesWhatAKernelDoesWrong) {
  const auto expect_words = [](const std::string& fault, std::string_view words) {
    EXPECT_NE(fault.find(words), std::string::npos) << fault << " lacks " << words;
  };
  expect_words(fault_of([](int, cuda::Operands) {
                 if (threadIdx.x > 0) __syncthreads();
               }),
               "deadlock");
  expect_words(fault_of([](int, cuda::Operands) {
                 if (threadIdx.x % 2 == 0) return __syncwarp();
                 __shfl_xor_sync(cuda::kEveryLane, 1, 1);
               }),
               "wait at both");
  expect_words(fault_of([](int, cuda::Operands) { cuda::pack_at<float, 4>(cuda::shared_memory, 2); }, 64),
               "misaligned");
  expect_words(fault_of(
                   [](int, cuda::Operands) {
                     nvcuda::wmma::Sums sums;
                     nvcuda::wmma::load_matrix_sync(sums, &cuda::shared_memory_as<float>(), 20,
                                                    nvcuda::wmma::mem_row_major);
                   },
                   4096),
               "32 bytes");
  float on_the_cpu = 0;
  expect_words(fault_of(nothing, 0, {.output = &on_the_cpu}), "not in the device's memory");
  EXPECT_EQ(launch(nothing, 1, 1), cudaErrorLaunchFailure);
}

TEST_F(CudaEmulator, RunsWorkLateOnSharedMemoryThatIsNan) {
  float* const result = on_device({0});
  launch(
      [](int, cuda::Operands operands) {
        *static_cast<float*>(operands.output) = cuda::shared_memory_as<float>();
      },
      1, 1, 4, {.output = result});
  EXPECT_EQ(floats_at(result, 1), Floats{0});
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaSuccess);
  EXPECT_TRUE(std::isnan(floats_at(result, 1)[0]));
  launch(nothing, 1, 1, 0, {.output = result});
  held.clear();
  EXPECT_EQ(cudaStreamSynchronize(stream), cudaErrorLaunchFailure);
}

TEST_F(CudaEmulator, CaptureRefusesWhatCudaRefuses) {
  EXPECT_EQ(cudaStreamBeginCapture(cudaStreamLegacy, cudaStreamCaptureModeRelaxed),
            cudaErrorStreamCaptureUnsupported);
  void* memory = nullptr;
  for (const auto& forbidden : std::vector<std::function<cudaError_t()>>{
           [&] { return cudaStreamSynchronize(stream); }, cudaDeviceSynchronize,
           [&] { return cudaMalloc(&memory, 1); }}) {
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    EXPECT_EQ(forbidden(), cudaErrorStreamCaptureUnsupported);
    cudaGraph_t graph = nullptr;
    EXPECT_EQ(cudaStreamEndCapture(stream, &graph), cudaErrorStreamCaptureInvalidated);
  }
}

const std::vector<std::pair<std::string, Setting>> kCooperativeKernels{
    {"Transpose(float32[n,40,40], perm={0,2,1})", {}},
    {"LayerNormalization(float32[n,3,1024], weights[1024])", {}},
    {"MatMul(Softmax(MatMul(float32[n,2,128], float32[n,128,200]) * 0.03), float32[n,200,64])", {}},
    {"MatMul(Softmax(MatMul(float32[n,64,32], float32[n,32,200]) * 0.1), float32[n,200,32])", {}},
    {"MatMul(Softmax(MatMul(float32[n,64,32], float32[n,32,200]) * 0.1), float32[n,200,32])",
     {{.precision = {Precision::fp16}}, 0x1p-7}},
};

bool any_kernel_goes_wrong() {
  return std::ranges::any_of(kCooperativeKernels, [](const auto& test) {
    return !compare_with_reference(test.first, test.second).mismatch.empty();
  });
}

TEST_F(CudaEmulator, ShowsEachBarrierThatIsMissing) {
  ASSERT_FALSE(any_kernel_goes_wrong());
  const std::set<std::string> barriers = counts.barriers;
  EXPECT_GE(barriers.size(), 12);
  std::vector<std::string> unnoticed;
  for (const std::string& barrier : barriers) {
    emulator::reset();
    settings.missing_barrier = barrier;
    if (!any_kernel_goes_wrong()) unnoticed.push_back(barrier);
  }
  // One of the tensor cores' is followed by a shuffle, which orders memory here, though CUDA does not promise
  // that.
  ASSERT_EQ(unnoticed.size(), 1) << ::testing::PrintToString(unnoticed);
  EXPECT_TRUE(unnoticed[0].starts_with("tiles.hpp"));
}

TEST_F(CudaEmulator, ShowsAWrongStride) {
  ChoosyGpu::tamper = [](cuda::Work& work) {
    if (auto* const attention = std::get_if<cuda::Attention>(&work))
      attention->matrices[cuda::Attention::kValues].row_stride -= 8;
  };
  EXPECT_TRUE(any_kernel_goes_wrong());
  ChoosyGpu::tamper = [](cuda::Work& work) {
    if (auto* const transposition = std::get_if<cuda::Transposition>(&work)) --transposition->column_stride;
  };
  EXPECT_TRUE(any_kernel_goes_wrong());
  ChoosyGpu::tamper = nullptr;
}

}  // namespace
}  // namespace planish::testing
