// The CUDA runtime: streams, captures, copies and launches.
#include <algorithm>
#include <cstring>
#include <list>
#include <map>
#include <optional>
#include <utility>

#include "backends/cuda/emulator/device.hpp"
#include "backends/cuda/emulator/simt.hpp"

struct CUgraph_st {
  std::vector<std::function<void()>> work;
};

struct CUgraphExec_st : CUgraph_st {};

struct CUstream_st {
  /// Whether it and the legacy stream wait for each other.
  bool is_blocking = true;
  std::optional<CUgraph_st> capture{};
  cudaStreamCaptureMode mode{};
  bool is_capture_spoilt = false;
};

namespace planish::emulator {
namespace {

struct Task {
  cudaStream_t stream;
  std::function<void()> work;
};

struct Runtime {
  static uint32_t seed() {
    const char* const chosen = std::getenv("PLANISH_EMULATOR_SEED");
    return chosen != nullptr ? std::stoul(chosen) : 1;
  }

  std::recursive_mutex mutex;
  Settings settings;
  Counts counts;
  std::mt19937 order{seed()};
  CUstream_st legacy;
  /// They are kept when they are destroyed, since their work goes on.
  std::list<CUstream_st> streams;
  /// Of all streams, in the order in which they were queued.
  std::list<Task> tasks;
  std::map<const void*, size_t> shared_limits;
  cudaError_t failure = cudaSuccess;
  std::string cause;
};

// Never destroyed, since static objects of the library may hold streams.
Runtime& runtime = *new Runtime();

cudaStream_t resolved(cudaStream_t stream) {
  return stream == nullptr || stream == cudaStreamLegacy ? &runtime.legacy : stream;
}

/// Whether the stream's work must come after earlier work of the other.
bool follows(cudaStream_t stream, cudaStream_t other) {
  return stream == other || (stream == &runtime.legacy && other->is_blocking) ||
         (other == &runtime.legacy && stream->is_blocking);
}

/// Does the stream's work, and of other streams' only what that has to wait for. Null stands for all streams.
cudaError_t finish(cudaStream_t stream) {
  std::list<Task> due;
  std::set<cudaStream_t> awaited;
  for (auto next = runtime.tasks.end(); next != runtime.tasks.begin();) {
    const auto task = std::prev(next);
    const auto must_wait = [&](cudaStream_t later) { return follows(later, task->stream); };
    if (stream == nullptr || task->stream == stream || std::ranges::any_of(awaited, must_wait)) {
      awaited.insert(task->stream);
      due.splice(due.begin(), runtime.tasks, task);
    } else {
      next = task;
    }
  }
  if (due.empty() || runtime.failure != cudaSuccess) return runtime.failure;
  const DeviceAccess access;
  try {
    for (const Task& task : due) task.work();
  } catch (const Fault& fault) {
    runtime.failure = cudaErrorLaunchFailure;
    runtime.cause = fault.what();
  }
  return runtime.failure;
}

/// Spoils the captures that forbid a call, and returns whether there were any.
bool spoil_captures(const std::function<bool(const CUstream_st&)>& forbids) {
  bool spoils = false;
  for (CUstream_st& stream : runtime.streams) {
    if (stream.capture && forbids(stream)) spoils = stream.is_capture_spoilt = true;
  }
  return spoils;
}

bool is_strict(const CUstream_st& stream) {
  return stream.mode != cudaStreamCaptureModeRelaxed;
}

cudaError_t allocate_into(void** start, Memory kind, size_t bytes) {
  const auto lock = lock_device();
  if (spoil_captures(is_strict)) return cudaErrorStreamCaptureUnsupported;
  if (kind == Memory::device && bytes > runtime.settings.largest_allocation) return cudaErrorMemoryAllocation;
  ++runtime.counts.allocations;
  runtime.counts.allocated_bytes += kind == Memory::device ? bytes : 0;
  *start = allocate(kind, bytes);
  return runtime.failure;
}

cudaError_t release_from(Memory kind, void* start) {
  const auto lock = lock_device();
  if (spoil_captures(is_strict)) return cudaErrorStreamCaptureUnsupported;
  return release(kind, start) ? cudaSuccess : cudaErrorInvalidValue;
}

void check_operands(const cuda::Operands& operands) {
  const auto check = [](const void* tensor) {
    if (tensor != nullptr) check_device_memory(tensor, 0, 256);
  };
  std::ranges::for_each(operands.inputs, check);
  check(operands.output);
  check(operands.second_output);
  expect(operands.fault == nullptr || memory_at(operands.fault, sizeof(int32_t)) == Memory::pinned,
         "the flag for faults has been freed");
}

}  // namespace

Settings& settings() {
  return runtime.settings;
}

Counts& counts() {
  return runtime.counts;
}

void reset() {
  const auto lock = lock_device();
  runtime.settings = {};
  runtime.counts = {};
  runtime.order.seed(Runtime::seed());
  runtime.tasks.clear();
  runtime.failure = cudaSuccess;
}

std::unique_lock<std::recursive_mutex> lock_device() {
  return std::unique_lock(runtime.mutex);
}

std::mt19937& scheduling_order() {
  return runtime.order;
}

cudaError_t enqueue(cudaStream_t stream, std::function<void()> work) {
  stream = resolved(stream);
  if (runtime.failure != cudaSuccess) return runtime.failure;
  if (stream == &runtime.legacy && spoil_captures(&CUstream_st::is_blocking))
    return cudaErrorStreamCaptureImplicit;
  if (!stream->capture) {
    runtime.tasks.push_back({stream, std::move(work)});
    return cudaSuccess;
  }
  stream->capture->work.push_back(std::move(work));
  return stream->is_capture_spoilt ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

cudaError_t launch(const cudaLaunchConfig_t& config, const void* kernel, size_t parameter_bytes,
                   const cuda::Operands& operands, std::function<void()> thread) {
  const auto lock = lock_device();
  const dim3 grid = config.gridDim, block = config.blockDim;
  if (grid.x == 0 || grid.x > INT32_MAX || block.x == 0 || block.x > 1024 ||
      grid.y * grid.z * block.y * block.z != 1)
    return cudaErrorInvalidConfiguration;
  const size_t shared_bytes = config.dynamicSmemBytes;
  if (shared_bytes > runtime.shared_limits.try_emplace(kernel, 48 << 10).first->second ||
      parameter_bytes > 4096)
    return cudaErrorInvalidValue;
  ++runtime.counts.launches;
  return enqueue(config.stream, [=, thread = std::move(thread)] {
    check_operands(operands);
    run_grid(grid.x, block.x, shared_bytes, thread);
  });
}

}  // namespace planish::emulator

using namespace planish::emulator;

/// For Python: the copies so far between the CPU and the device.
extern "C" size_t planish_emulator_crossings() {
  return runtime.counts.copies_to_device + runtime.counts.copies_to_cpu;
}

/// A graph that is replayed counts as one.
extern "C" size_t planish_emulator_launches() {
  return runtime.counts.launches + runtime.counts.replays;
}

const char* cudaGetErrorString(cudaError_t status) {
  thread_local std::string text;
  text = status == cudaErrorLaunchFailure ? runtime.cause : "emulated error " + std::to_string(status);
  return text.c_str();
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  *value = 8;
  return attribute == cudaDevAttrComputeCapabilityMajor ? cudaSuccess : cudaErrorInvalidValue;
}

cudaError_t cudaGetDevice(int* device) {
  *device = 0;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  return device == 0 ? cudaSuccess : cudaErrorInvalidDevice;
}

cudaError_t cudaFuncSetAttribute(const void* kernel, cudaFuncAttribute attribute, int value) {
  const auto lock = lock_device();
  if (attribute != cudaFuncAttributeMaxDynamicSharedMemorySize ||
      static_cast<size_t>(value) > kMaxSharedBytes)
    return cudaErrorInvalidValue;
  runtime.shared_limits[kernel] = value;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** start, size_t bytes) {
  return allocate_into(start, Memory::device, bytes);
}

cudaError_t cudaHostAlloc(void** start, size_t bytes, unsigned /*flags*/) {
  return allocate_into(start, Memory::pinned, bytes);
}

cudaError_t cudaFree(void* start) {
  return release_from(Memory::device, start);
}

cudaError_t cudaFreeHost(void* start) {
  return release_from(Memory::pinned, start);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  const auto lock = lock_device();
  const Memory target = memory_at(to, bytes), source = memory_at(from, bytes);
  if (target != Memory::device && source != Memory::device) return cudaErrorInvalidValue;
  runtime.counts.copies_to_device += source != Memory::device ? 1 : 0;
  runtime.counts.copies_to_cpu += target != Memory::device ? 1 : 0;
  return enqueue(stream, [=] {
    expect(memory_at(to, bytes) == target && memory_at(from, bytes) == source,
           "a copy's memory has been freed");
    std::memcpy(to, from, bytes);
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  const auto lock = lock_device();
  *stream = &runtime.streams.emplace_back(CUstream_st{.is_blocking = flags != cudaStreamNonBlocking});
  return cudaSuccess;
}

cudaError_t cudaStreamDestroy(cudaStream_t /*stream*/) {
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const auto lock = lock_device();
  stream = resolved(stream);
  if (stream->capture) {
    stream->is_capture_spoilt = true;
    return cudaErrorStreamCaptureUnsupported;
  }
  ++runtime.counts.waits;
  return finish(stream);
}

cudaError_t cudaDeviceSynchronize() {
  const auto lock = lock_device();
  return spoil_captures([](const CUstream_st&) { return true; }) ? cudaErrorStreamCaptureUnsupported
                                                                 : finish(nullptr);
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const auto lock = lock_device();
  stream = resolved(stream);
  if (stream == &runtime.legacy) return cudaErrorStreamCaptureUnsupported;
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture.emplace();
  stream->mode = mode;
  stream->is_capture_spoilt = runtime.settings.spoils_captures;
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const auto lock = lock_device();
  std::optional<CUgraph_st> captured = std::exchange(resolved(stream)->capture, std::nullopt);
  *graph = nullptr;
  if (!captured) return cudaErrorIllegalState;
  if (stream->is_capture_spoilt) return cudaErrorStreamCaptureInvalidated;
  *graph = new CUgraph_st(std::move(*captured));
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *executable = new CUgraphExec_st{*graph};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  const auto lock = lock_device();
  ++runtime.counts.replays;
  return enqueue(stream, [steps = executable->work] {
    for (const auto& step : steps) step();
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}
