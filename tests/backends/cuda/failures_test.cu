// What the module makes of the statuses of the real CUDA runtime, cuBLASLt and cuDNN, which name them
// without a GPU.
#include "backends/cuda/module/failure.hpp"
#include "backends/cuda/module/routines.hpp"
#include "backends/cuda/module_test.hpp"

namespace planish::cuda {
namespace {

using CudaFailures = ModuleTest;

constexpr ErrorCode kUnavailable = ErrorCode::backend_unavailable;

void expect_failure(const std::optional<Failure>& failure, ErrorCode code, const std::string& words) {
  ASSERT_TRUE(failure) << words;
  EXPECT_EQ(failure->code, code) << failure->message;
  EXPECT_NE(failure->message.find(words), std::string::npos) << failure->message << "\nlacks: " << words;
}

std::optional<Failure> thrown_by(FunctionRef<void()> work) {
  try {
    work();
  } catch (const Error& error) {
    return Failure{error.code(), error.what()};
  }
  return std::nullopt;
}

template <class Status>
void expect_thrown(Status status, ErrorCode code, const std::string& words) {
  expect_failure(thrown_by([&] { check(status, "work"); }), code, words);
}

TEST_F(CudaFailures, TooLittleMemory) {
  const std::string words = " cannot work: there is too little free memory";
  expect_thrown(cudaErrorMemoryAllocation, ErrorCode::out_of_memory, "CUDA" + words);
  expect_thrown(CUBLAS_STATUS_ALLOC_FAILED, ErrorCode::out_of_memory, "cuBLASLt" + words);
  expect_thrown(CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED, ErrorCode::out_of_memory,
                "cuDNN" + words);
  expect_thrown(CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED, ErrorCode::out_of_memory,
                "cuDNN" + words);
  expect_failure(failure_of_device_search(cudaErrorMemoryAllocation), ErrorCode::out_of_memory, "memory");
}

TEST_F(CudaFailures, NoDriverOrAnOldOne) {
  expect_failure(failure_of_driver(0), kUnavailable, "no NVIDIA driver is installed");
  expect_failure(failure_of_driver(12090), kUnavailable, "supports CUDA 12.9, but 13 is needed");
  for (const int version : {13000, 13020, 14000}) EXPECT_FALSE(failure_of_driver(version)) << version;
  expect_thrown(cudaErrorStubLibrary, kUnavailable, "no NVIDIA driver is installed");
  for (const cudaError_t status :
       {cudaErrorInsufficientDriver, cudaErrorCallRequiresNewerDriver, cudaErrorUnsupportedPtxVersion})
    expect_thrown(status, kUnavailable, "driver is missing or too old");
  expect_thrown(CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER, kUnavailable, "too old");
  for (const cudaError_t status : {cudaErrorSystemDriverMismatch, cudaErrorCompatNotSupportedOnDevice})
    expect_failure(failure_of_device_search(status), kUnavailable, "does not match the NVIDIA driver");
  expect_thrown(cudaErrorInitializationError, kUnavailable, "forked");
}

TEST_F(CudaFailures, NoGpuThatWillDo) {
  expect_thrown(cudaErrorNoDevice, kUnavailable, "no NVIDIA GPU");
  expect_thrown(cudaErrorDevicesUnavailable, kUnavailable, "another process");
  for (const cudaError_t status : {cudaErrorNoDevice, cudaErrorUnknown})
    expect_failure(failure_of_device_search(status), kUnavailable, "no NVIDIA GPU");
  EXPECT_FALSE(failure_of_device_search(cudaSuccess));
  expect_failure(failure_of_compute_capability(7), kUnavailable, "capability 7, but 8 or more");
  for (const int major : {8, 9, 12}) EXPECT_FALSE(failure_of_compute_capability(major)) << major;
  for (const cudaError_t status :
       {cudaErrorNoKernelImageForDevice, cudaErrorJitCompilerNotFound, cudaErrorJitCompilationDisabled})
    expect_thrown(status, kUnavailable, "architecture");
  expect_thrown(CUBLAS_STATUS_ARCH_MISMATCH, kUnavailable, "architecture");
  expect_thrown(CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH, kUnavailable, "architecture");
}

TEST_F(CudaFailures, ALibraryThatCannotStart) {
  expect_thrown(CUBLAS_STATUS_NOT_INITIALIZED, kUnavailable, "no usable NVIDIA driver and GPU");
  expect_thrown(CUDNN_STATUS_NOT_INITIALIZED, kUnavailable, "no usable NVIDIA driver and GPU");
  for (const cudnnStatus_t status :
       {CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH, CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED,
        CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE})
    expect_thrown(status, kUnavailable, "one of cuDNN's libraries");
}

TEST_F(CudaFailures, AllElseIsAFailedRunInNvidiasWords) {
  expect_thrown(cudaErrorIllegalAddress, ErrorCode::run_failed, "CUDA cannot work: an illegal memory access");
  expect_thrown(CUBLAS_STATUS_INVALID_VALUE, ErrorCode::run_failed,
                cublasLtGetStatusString(CUBLAS_STATUS_INVALID_VALUE));
  expect_thrown(CUDNN_STATUS_BAD_PARAM, ErrorCode::run_failed, "cuDNN cannot work: CUDNN_STATUS_BAD_PARAM");
  EXPECT_FALSE(thrown_by([] {
    check(cudaSuccess, "work");
    check(CUBLAS_STATUS_SUCCESS, "work");
    check(CUDNN_STATUS_SUCCESS, "work");
  }));
}

TEST_F(CudaFailures, TheRealLibrariesSayThatThereIsNoGpu) {
  int count = 0;
  if (cudaGetDeviceCount(&count) == cudaSuccess) GTEST_SKIP() << "this machine has a GPU";
  void* memory = nullptr;
  expect_failure(thrown_by([&] { check(cudaMalloc(&memory, 1), "allocate"); }), kUnavailable, "NVIDIA");
  expect_failure(thrown_by([] { open_cublas(); }), kUnavailable, "cuBLASLt cannot start");
  expect_failure(thrown_by([] { open_cudnn(); }), kUnavailable, "cuDNN cannot start");
}

TEST_F(CudaFailures, AFailedReleaseIsAWarning) {
  // The runtime refuses this with or without a GPU.
  int never_pinned = 0;
  Owned<void*> memory = owned<void>(&never_pinned, cudaFreeHost, "free it");
  EXPECT_EQ(log, Log());
  memory.reset();
  check_release(CUBLAS_STATUS_INTERNAL_ERROR, "stop");
  check_release(CUDNN_STATUS_BAD_PARAM, "stop");
  const std::array starts{"CUDA cannot free it: ", "cuBLASLt cannot stop: ", "cuDNN cannot stop: "};
  ASSERT_EQ(log.size(), starts.size());
  for (size_t i = 0; i < log.size(); ++i) {
    EXPECT_EQ(log[i].first, Severity::warning);
    EXPECT_TRUE(log[i].second.starts_with(starts[i])) << log[i].second;
  }
}

TEST_F(CudaFailures, AReleaseIsQuietOnceTheRuntimeIsUnloading) {
  check_release(cudaErrorCudartUnloading, "free it");
  check_release(cudaSuccess, "free it");
  EXPECT_EQ(log, Log());
}

TEST_F(CudaFailures, AReleaseOutlivesASinkThatThrows) {
  int calls = 0;
  set_log_sink([&](Severity, std::string_view) { throw std::runtime_error(std::to_string(++calls)); });
  check_release(cudaErrorInvalidValue, "free it");
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace planish::cuda
