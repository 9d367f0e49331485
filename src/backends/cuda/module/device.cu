// The module's entry, and the CUDA runtime's side of it: the device, its memory, streams and graphs.
#include "backends/cuda/module/failure.hpp"
#include "backends/cuda/module/routines.hpp"
#include "base/release.hpp"

namespace planish::cuda {
namespace {

Owned<cudaStream_t> new_stream(unsigned flags) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags), "make a stream");
  return owned(stream, cudaStreamDestroy, "destroy a stream");
}

class CudaStream final : public Stream {
 public:
  // A stream with the default flags waits for the legacy stream, where callers who name none do their work.
  explicit CudaStream(void* callers)
      : own_(callers == nullptr ? new_stream(cudaStreamDefault) : nullptr),
        usual_(callers == nullptr ? own_.get() : static_cast<cudaStream_t>(callers)) {}

  Routine prepare(const Work& work, const AlgorithmChoice& choice) override {
    const auto* const library_call = std::get_if<LibraryCall>(&work);
    if (library_call == nullptr) return prepare_kernel(work, current_);
    return std::visit(
        [&](const auto& call) { return prepare_call(handle_for(call), call, choice, current_); },
        *library_call);
  }

  void copy(void* to, const void* from, size_t bytes) override {
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, current_), "copy memory");
  }

  void wait() override { check(cudaStreamSynchronize(current_), "finish its work"); }

  void wait_quietly() noexcept override { check_release(cudaStreamSynchronize(usual_), "finish its work"); }

  std::function<void()> record(FunctionRef<void()> work) override {
    const Owned<cudaGraph_t> captured = capture(work);
    if (!captured) return {};
    cudaGraphExec_t made = nullptr;
    check(cudaGraphInstantiate(&made, captured.get(), 0), "instantiate a graph");
    return [this, graph = owned(made, cudaGraphExecDestroy, "destroy a graph")] {
      check(cudaGraphLaunch(graph.get(), current_), "launch a graph");
    };
  }

 private:
  const CublasHandle& handle_for(const LibraryGemm& /*call*/) {
    return cublas_ ? cublas_ : cublas_ = open_cublas();
  }
  const CudnnHandle& handle_for(const auto& /*call*/) { return cudnn_ ? cudnn_ : cudnn_ = open_cudnn(); }

  /// On a stream of its own, since the legacy stream cannot be captured and the caller may be using theirs.
  Owned<cudaGraph_t> capture(FunctionRef<void()> work) {
    if (!capturing_) capturing_ = new_stream(cudaStreamNonBlocking);
    check(cudaStreamBeginCapture(capturing_.get(), cudaStreamCaptureModeRelaxed), "begin a capture");
    current_ = capturing_.get();
    std::exception_ptr failure;
    try {
      work();
    } catch (...) {
      failure = std::current_exception();
    }
    current_ = usual_;
    cudaGraph_t made = nullptr;
    const cudaError_t status = cudaStreamEndCapture(capturing_.get(), &made);
    Owned<cudaGraph_t> graph = made != nullptr ? owned(made, cudaGraphDestroy, "destroy a graph") : nullptr;
    // Launches fail from then on, so whatever was thrown says nothing of the work itself.
    if (status == cudaErrorStreamCaptureInvalidated) return nullptr;
    if (failure) std::rethrow_exception(failure);
    check(status, "capture a graph");
    return graph;
  }

  Owned<cudaStream_t> own_;
  Owned<cudaStream_t> capturing_;
  cudaStream_t usual_;
  cudaStream_t current_ = usual_;
  CublasHandle cublas_;
  CudnnHandle cudnn_;
};

void check_machine() {
  const auto refuse = [](const std::optional<Failure>& failure) {
    if (failure) raise(failure->code, failure->message);
  };
  int driver = 0;
  check(cudaDriverGetVersion(&driver), "ask for the driver's version");
  refuse(failure_of_driver(driver));
  int count = 0;
  refuse(failure_of_device_search(cudaGetDeviceCount(&count)));
  int major = 0;
  check(cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, 0),
        "ask for the GPU's architecture");
  refuse(failure_of_compute_capability(major));
}

class CudaGpu final : public Gpu {
 public:
  CudaGpu() { check_machine(); }

  std::shared_ptr<void> allocate(size_t bytes) override {
    void* memory = nullptr;
    check(cudaMalloc(&memory, bytes), ("allocate " + std::to_string(bytes) + " bytes on the GPU").c_str());
    return owned(memory, cudaFree, "free memory on the GPU");
  }

  // With unified addressing, which all 64-bit systems have, this is mapped at the same address.
  std::shared_ptr<void> allocate_pinned(size_t bytes) override {
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped),
          ("pin " + std::to_string(bytes) + " bytes").c_str());
    return owned(memory, cudaFreeHost, "free pinned memory");
  }

  std::unique_ptr<Stream> open_stream(void* callers) override {
    return std::make_unique<CudaStream>(callers);
  }

  void check_thread() override {
    int device = 0;
    check(cudaGetDevice(&device), "ask for the current device");
    // A new thread has no current context until this, and the libraries do not all make one.
    if (device == 0) return check(cudaSetDevice(0), "use the GPU");
    raise(ErrorCode::invalid_option, "this thread uses GPU " + std::to_string(device) +
                                         ", but engines run on GPU 0; choose with CUDA_VISIBLE_DEVICES");
  }
};

Gpu& open(const Reporting& reporting) {
  report_through(reporting);
  static CudaGpu gpu;
  return gpu;
}

}  // namespace

extern "C" [[gnu::visibility("default")]] const Module planish_cuda_module{kCodeHash, open};

}  // namespace planish::cuda
