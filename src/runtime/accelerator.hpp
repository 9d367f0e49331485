// What the runtime asks of a device that has memory of its own.
#pragma once

#include "runtime/backend.hpp"
#include "runtime/device_pool.hpp"

namespace planish {

/// Of every tensor in a device's memory that a step is given.
inline constexpr size_t kDeviceAlignment = 256;

/// A call whose frame is in the device's memory, and whose `run` only queues the work.
struct DeviceCall {
  Call call{};
  /// The inputs that a run reads. The others were needed only to bind the call, and are not copied to the
  /// device.
  std::vector<size_t> read_inputs{};
};

/// A copy from the device's memory to the CPU's.
struct Download {
  void* to;
  const void* from;
  size_t bytes;
};

/// One context's queue of work on the device, which is done in order.
class DeviceQueue {
 public:
  virtual ~DeviceQueue() = default;

  virtual Device device() const = 0;

  /// Has no `run` where the node is left to the CPU. It takes the fastest algorithm that needs no more than
  /// `max_scratch`, if there is one.
  virtual DeviceCall bind(const BindRequest& request, size_t max_scratch) = 0;

  /// Unset memory. Letting go of it waits for the work that uses it. Throws `out_of_memory`.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;
  /// For memory that comes and goes between runs.
  virtual DevicePool& pool() = 0;
  /// A copy of bytes that do not change. Those that last as long as the engine are copied once for all its
  /// contexts.
  virtual std::shared_ptr<void> constant(const void* data, size_t bytes, bool is_lasting) = 0;

  /// The source may be reused at once if it is the CPU's.
  virtual void send(void* to, const void* from, Device source, size_t bytes) = 0;
  /// Waits once for them all.
  virtual void fetch(std::span<const Download> downloads) = 0;
  void fetch(const Download& download) { fetch({&download, 1}); }
  /// Throws what the queued work has run into.
  virtual void wait() = 0;

  /// Notes the calls that `work` makes, without running them, and returns what queues them all as one;
  /// or nothing, if it was disturbed this time.
  virtual std::function<void()> record(FunctionRef<void()> work) = 0;

  virtual void begin_run() = 0;
  /// Waits, unless the caller has a stream of their own to wait on.
  virtual void end_run() = 0;
};

/// Holds one engine's weights on the device. Any thread may use it.
class Accelerator {
 public:
  virtual ~Accelerator() = default;

  /// `stream` is as in `ContextOptions`. `workspace` caps the queue's pool.
  virtual std::shared_ptr<DeviceQueue> open_queue(void* stream, size_t workspace) = 0;
};

}  // namespace planish
