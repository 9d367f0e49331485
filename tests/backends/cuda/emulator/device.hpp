// What the parts of the emulator share.
#pragma once

#include <cuda_runtime_api.h>

#include <functional>
#include <mutex>
#include <random>
#include <stdexcept>

#include "backends/cuda/emulator/emulator.hpp"

namespace planish::emulator {

/// All ones are NaN in every float type, so that reading what was never written shows.
inline constexpr int kUnset = 0xff;
/// What compute capability 8.6 lets a block have, which is the least of any GPU that the backend takes.
inline constexpr size_t kMaxSharedBytes = 99 << 10;

/// Thrown by queued work that does what a GPU forbids.
struct Fault : std::runtime_error {
  using std::runtime_error::runtime_error;
};

inline void expect(bool holds, const char* otherwise) {
  if (!holds) throw Fault(otherwise);
}

/// Every entry point holds this, so one thread at a time is in the emulator.
std::unique_lock<std::recursive_mutex> lock_device();
std::mt19937& scheduling_order();

/// Queues work, or adds it to the stream's capture.
cudaError_t enqueue(cudaStream_t stream, std::function<void()> work);

enum class Memory : uint8_t { pageable, pinned, device };

void* allocate(Memory kind, size_t bytes);
/// Returns false unless it is the start of a block of that kind.
bool release(Memory kind, void* start);
/// Pageable unless all the bytes are in one live block.
Memory memory_at(const void* start, size_t bytes);
/// Throws `Fault` unless the bytes are in one live block on the device.
void check_device_memory(const void* start, size_t bytes, size_t alignment);

/// While one lives, the device's memory can be touched.
class DeviceAccess {
 public:
  DeviceAccess();
  DeviceAccess(const DeviceAccess&) = delete;
  DeviceAccess& operator=(const DeviceAccess&) = delete;
  ~DeviceAccess();
};

/// Runs `thread` once for each thread of each block.
void run_grid(unsigned blocks, unsigned threads, size_t shared_bytes, const std::function<void()>& thread);

}  // namespace planish::emulator
