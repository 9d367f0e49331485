#pragma once

#include <optional>

#include "planish/host.hpp"
#include "runtime/plan.hpp"

namespace planish {

class DeviceQueue;
class KvCache;
class Seeds;
class Workspace;

struct RunnerOptions {
  /// 0: the cores available, or the executor's concurrency.
  size_t threads = 0;
  Executor* executor = nullptr;
  Allocator* allocator = nullptr;
  size_t workspace = size_t{4} << 30;
  std::optional<uint64_t> seed{};
  void* stream = nullptr;
  /// Inputs, each with the output that the caller feeds back to it. See `Runner::cache_type`. Such an
  /// output that is computed on a device stays there, as a remote tensor.
  std::vector<std::pair<size_t, size_t>> carried{};
  /// How those of float32 that are kept in a `KvCache` are stored.
  DType cache_type = DType::float32;
};

/// One step of one run.
struct StepReport {
  const Node* node = nullptr;
  std::string kernel{};
  bool is_reference = false;
  double flops = 0;
  /// Read and written, weights included.
  double bytes = 0;
  /// Seconds; `start` counts from the start of the run.
  double start = 0;
  double duration = 0;
  std::vector<Shape> output_shapes{};
  Device device = Device::cpu;
};

/// A copy that shares no memory.
Value deep_copy(const Value& value);

/// Binds a plan to the shapes that it is given and runs it, for one caller at a time. It trusts that caller
/// for the inputs' types and fixed dimensions. A run that throws leaves it usable.
class Runner {
 public:
  Runner(std::shared_ptr<const Plan> plan, const RunnerOptions& options);
  Runner(const Runner&) = delete;
  Runner& operator=(const Runner&) = delete;
  ~Runner();

  /// Borrows the memory, which must be aligned for its type, until the input is set again.
  void set_input(size_t index, const TensorView& view);
  /// Keeps the value alive; the way to pass sequences, maps and absent optionals.
  void set_input(size_t index, Value value);
  /// Has a numeric output written here, until it is set again; null restores the runner's own memory. It must
  /// not overlap an input. A run whose output does not fit throws `invalid_input`.
  void set_output(size_t index, void* memory, size_t capacity_bytes, Device device = Device::cpu);

  /// The type to store a carried input in, if it must be given with `set_cache`; otherwise `undefined`.
  DType cache_type(size_t input) const;
  /// The cache must outlive the run, which writes the new tokens into it. The output gives their number.
  void set_cache(size_t input, KvCache& cache);
  Workspace& workspace();

  /// As they are now set, with copies of those on a device. Valid until the next run.
  std::vector<Value> inputs_on_cpu();

  /// Binds for the shapes now set, as far as they alone allow, and takes the memory; reads no input.
  void prepare();
  /// Allocates nothing if it has run these shapes before, no size depends on data, and every step has a fast
  /// kernel.
  void run();

  /// Valid until the next run.
  const Value& output(size_t index) const;
  /// Whose memory that is in.
  Device output_device(size_t index) const;
  /// A value that no later run changes, and that shares no memory with inputs, weights or other outputs. The
  /// runner reuses its memory once the caller lets go. An output written to the caller's memory stays
  /// borrowed.
  Value take_output(size_t index);

  /// Has random nodes continue the series of every runner that has these seeds.
  void share_seeds(std::shared_ptr<Seeds> seeds);
  /// While this is set, each run refills it.
  void set_report(std::vector<StepReport>* report);
  /// Working memory now held.
  size_t workspace_bytes() const;
  size_t threads() const;
  /// Null without a device. Remote tensors belong to the queue that made them.
  const std::shared_ptr<DeviceQueue>& device_queue() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace planish
