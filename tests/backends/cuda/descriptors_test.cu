// The module's host code, with the real CUDA runtime, cuBLASLt and cuDNN. Without a GPU these still name
// their statuses, and check a descriptor's types, sizes and required attributes; choosing an algorithm and
// running it need one.
#include <gtest/gtest.h>

#include "backends/cuda/lowering.hpp"
#include "backends/cuda/module/failure.hpp"
#include "backends/cuda/module/routines.hpp"
#include "backends/cuda/steps/recipe.hpp"
#include "base/log.hpp"
#include "support/formula.hpp"

namespace planish::cuda {
namespace {

/// Reports as the library has the module do, and keeps what is logged.
class ModuleTest : public ::testing::Test {
 protected:
  ModuleTest() {
    static constexpr Reporting kReporting{throw_error, write_log};
    report_through(kReporting);
    set_log_sink([this](Severity severity, std::string_view line) { log.emplace_back(severity, line); });
  }
  ~ModuleTest() override { set_log_sink(nullptr); }

  using Log = std::vector<std::pair<Severity, std::string>>;
  Log log;
};

class CudaDescriptors : public ModuleTest {
 protected:
  void TearDown() override { EXPECT_EQ(log, Log()) << "a descriptor was not destroyed"; }
};

using CudaFailures = ModuleTest;

template <class Call>
std::vector<Call> calls_for(const std::string& formula, const std::string& precision) {
  register_own_operators();
  Graph graph = testing::parse_formula(formula);
  lower_graph(graph, {.precision = precision});
  std::vector<Call> calls;
  for (const Node& node : graph.nodes) {
    std::vector<const Fact*> inputs;
    for (const ValueId id : node.inputs) inputs.push_back(id != kNoValue ? &graph.fact(id) : nullptr);
    for (const Recipe& recipe : recipes_for({node, inputs, {&graph.fact(node.output()), 1}, 1})) {
      for (const Launch& launch : recipe.launches) {
        if (const auto* call = std::get_if<Call>(&launch.work)) calls.push_back(*call);
      }
    }
  }
  return calls;
}

template <class Call>
void expect_accepted(const std::vector<std::string>& formulas) {
  for (const std::string& formula : formulas) {
    for (const std::string precision : {"fp32", "tf32", "fp16", "bf16"}) {
      SCOPED_TRACE(formula + " at " + precision);
      const std::vector<Call> calls = calls_for<Call>(formula, precision);
      EXPECT_FALSE(calls.empty());
      for (const Call& call : calls) check_description(call);
    }
  }
}

TEST_F(CudaDescriptors, CublasTakesProducts) {
  expect_accepted<LibraryProduct>({
      "Gelu(MatMul(float32[2,3,20], weights[20,8]) + weights[8] + float32[2,3,8], approximate=tanh)",
      "MatMul(float32[3,5], float32[2,5,1]), MatMul(float32[4,1,3,5], float32[2,5,4])",
  });
}

TEST_F(CudaDescriptors, CudnnTakesConvolutions) {
  expect_accepted<LibraryConvolution>({
      "Relu(Conv(float32[1,3,224,224], weights[64,3,7,7], weights[64], strides={2,2}, pads={3,3,3,3}))",
      "x = float32[2,8,5,5]; Relu(Conv(x, weights[8,8,3,3], weights[8], pads={1,1,1,1}) + x)",
      "Relu(Conv(float32[2,4,9,8], weights[6,2,3,2], group=2, strides={2,1}, dilations={1,2}, "
      "pads={1,2,1,2}))",
      "Conv(float32[1,3,8,8], weights[4,3,3,3], weights[4], strides={2,2}, pads={0,0,1,1})",
      "Conv(float32[1,1,9], weights[1,1,3]) + Conv(float32[1,2,9], weights[1,2,3], weights[1])",
      "Conv(float32[2,2,4,3,4], weights[3,2,2,2,3], weights[3], pads={0,1,0,1,0,0})",
  });
}

TEST_F(CudaDescriptors, CudnnRefusesAWrongOne) {
  LibraryConvolution call =
      calls_for<LibraryConvolution>("Conv(float32[1,2,5,5], weights[4,2,3,3])", "fp32").at(0);
  ++call.result.sizes[2];
  EXPECT_THROW(check_description(call), Error);
}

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
