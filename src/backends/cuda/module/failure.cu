#include "backends/cuda/module/failure.hpp"

namespace planish::cuda {
namespace {

// The kernels are compiled for Ampere and later.
constexpr int kOldestArchitecture = 8;

struct Cause {
  ErrorCode code = ErrorCode::run_failed;
  /// Null where NVIDIA's own words are all that there is to say.
  const char* words = nullptr;
};

constexpr Cause lack(const char* words) {
  return {ErrorCode::backend_unavailable, words};
}

constexpr Cause kNoMemory{ErrorCode::out_of_memory, "there is too little free memory"};
constexpr Cause kOldDriver = lack("the NVIDIA driver is missing or too old; install a newer one");
constexpr Cause kOtherArchitecture = lack("it has no code for this GPU's architecture");
constexpr Cause kCannotStart =
    lack("it found no usable NVIDIA driver and GPU, or too little memory to start");

Cause cause_of(cudaError_t status) {
  switch (status) {
    case cudaErrorMemoryAllocation:
      return kNoMemory;
    case cudaErrorStubLibrary:
      return lack("no NVIDIA driver is installed, or the toolkit's stub of libcuda hides it");
    case cudaErrorInsufficientDriver:
    case cudaErrorCallRequiresNewerDriver:
    case cudaErrorUnsupportedPtxVersion:
      return kOldDriver;
    case cudaErrorSystemDriverMismatch:
    case cudaErrorCompatNotSupportedOnDevice:
      return lack("libcuda does not match the NVIDIA driver that is running");
    case cudaErrorInitializationError:
      return lack("the NVIDIA driver cannot start, as in a process forked after it was used");
    case cudaErrorNoDevice:
      return lack("there is no NVIDIA GPU to use");
    case cudaErrorDevicesUnavailable:
      return lack("the GPU is reserved for another process");
    case cudaErrorNoKernelImageForDevice:
    case cudaErrorJitCompilerNotFound:
    case cudaErrorJitCompilationDisabled:
      return kOtherArchitecture;
    default:
      return {};
  }
}

Cause cause_of(cublasStatus_t status) {
  switch (status) {
    case CUBLAS_STATUS_ALLOC_FAILED:
      return kNoMemory;
    case CUBLAS_STATUS_NOT_INITIALIZED:
      return kCannotStart;
    case CUBLAS_STATUS_ARCH_MISMATCH:
      return kOtherArchitecture;
    default:
      return {};
  }
}

Cause cause_of(cudnnStatus_t status) {
  switch (status) {
    case CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
    case CUDNN_STATUS_INTERNAL_ERROR_HOST_ALLOCATION_FAILED:
      return kNoMemory;
    case CUDNN_STATUS_NOT_INITIALIZED:
      return kCannotStart;
    case CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER:
      return kOldDriver;
    case CUDNN_STATUS_NOT_SUPPORTED_ARCH_MISMATCH:
      return kOtherArchitecture;
    case CUDNN_STATUS_SUBLIBRARY_VERSION_MISMATCH:
    case CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED:
    case CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE:
      return lack("one of cuDNN's libraries is missing, or is of another version");
    default:
      return {};
  }
}

Failure described(const std::string& library, const char* doing, const Cause& cause,
                  const std::string& reported) {
  const std::string reason = cause.words != nullptr ? cause.words + (" (" + reported + ")") : reported;
  return {cause.code, library + " cannot " + doing + ": " + reason};
}

std::string version_text(int version) {
  return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
}

}  // namespace

Failure failure_of(cudaError_t status, const char* doing) {
  return described("CUDA", doing, cause_of(status), cudaGetErrorString(status));
}

Failure failure_of(cublasStatus_t status, const char* doing) {
  return described("cuBLASLt", doing, cause_of(status), cublasLtGetStatusString(status));
}

Failure failure_of(cudnnStatus_t status, const char* doing) {
  char detail[256]{};
  cudnnGetLastErrorString(detail, sizeof(detail));
  const std::string name = cudnnGetErrorString(status);
  return described("cuDNN", doing, cause_of(status), detail[0] != 0 ? name + " " + detail : name);
}

std::optional<Failure> failure_of_driver(int version) {
  if (version == 0) return Failure{ErrorCode::backend_unavailable, "no NVIDIA driver is installed"};
  // A driver serves every runtime of its major version.
  if (version / 1000 >= CUDART_VERSION / 1000) return std::nullopt;
  return Failure{ErrorCode::backend_unavailable, "the NVIDIA driver supports CUDA " + version_text(version) +
                                                     ", but " + std::to_string(CUDART_VERSION / 1000) +
                                                     " is needed; update it"};
}

std::optional<Failure> failure_of_device_search(cudaError_t status) {
  if (status == cudaSuccess) return std::nullopt;
  // No work has been done yet, so whatever went wrong is the machine's.
  const Cause known = cause_of(status);
  return described("CUDA", "open a GPU", known.words != nullptr ? known : cause_of(cudaErrorNoDevice),
                   cudaGetErrorString(status));
}

std::optional<Failure> failure_of_compute_capability(int major) {
  if (major >= kOldestArchitecture) return std::nullopt;
  return Failure{ErrorCode::backend_unavailable, "the GPU has compute capability " + std::to_string(major) +
                                                     ", but " + std::to_string(kOldestArchitecture) +
                                                     " or more is needed"};
}

}  // namespace planish::cuda
