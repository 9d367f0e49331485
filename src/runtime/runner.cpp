#include "runtime/runner.hpp"

#include <algorithm>
#include <utility>

#include "base/remote.hpp"
#include "runtime/execution.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish {

Value deep_copy(const Value& value) {
  if (value.is_tensor()) return value.tensor().clone();
  if (value.kind() == Value::Kind::map)
    return Value::map(value.map_keys().clone(), value.map_values().clone());
  if (value.is_none()) return {};
  std::vector<Value> items;
  items.reserve(value.items().size());
  for (const Value& item : value.items()) items.push_back(deep_copy(item));
  return Value::sequence(std::move(items));
}

class Runner::State {
 public:
  State(std::shared_ptr<const Plan> shared_plan, const RunnerOptions& options)
      : plan(std::move(shared_plan)),
        resources(options, plan->accelerator()),
        execution(plan, resources),
        outputs(execution.graph().outputs.size()) {
    // A device has no kernels for int8 caches.
    const DType cache_type =
        resources.queue && options.cache_type == DType::int8 ? DType::float16 : options.cache_type;
    for (const auto& [input, output] : options.carried) {
      const ValueId past = plan->graph().inputs[input], present = plan->graph().outputs[output];
      const DType dtype = plan->graph().fact(past).dtype;
      if (can_be_cached(*plan, past, present))
        execution.caches().push_back({past, present, dtype == DType::float32 ? cache_type : dtype});
      outputs[output].is_carried = true;
    }
    for (size_t index = 0; index < outputs.size(); ++index) route(index);
  }

  struct Output {
    /// The caller's memory for it, if any.
    std::span<std::byte> destination;
    /// Stands in for the slot where that is not the output's own memory.
    Value copy;
    bool is_copied = false;
    bool is_carried = false;
    /// Of `destination`, now and in the last run.
    Device device = Device::cpu;
    Device delivered_to = Device::cpu;
  };

  Value& input_slot(size_t index) { return execution.slot(execution.graph().inputs.at(index)); }
  Value& output_slot(size_t index) { return execution.slot(execution.graph().outputs.at(index)); }

  /// Null unless the input is kept in a cache.
  CachedPair* cached_pair(size_t input) {
    const auto found =
        std::ranges::find(execution.caches(), execution.graph().inputs[input], &CachedPair::past);
    return found != execution.caches().end() ? &*found : nullptr;
  }

  /// Has the output computed where the caller wants it.
  void route(size_t index) {
    const Output& output = outputs[index];
    const ValueId id = execution.graph().outputs[index];
    const bool is_on_cpu = output.device == Device::cpu;
    execution.set_destination(id, is_on_cpu ? output.destination : std::span<std::byte>());
    if (!resources.queue) return;
    execution.departure(id) = {is_on_cpu && !output.is_carried,
                               is_on_cpu ? std::span<std::byte>() : output.destination};
  }

  /// An output may be an input, a constant or another output, or have come from a step with no planned
  /// memory. What is left to fetch from the device is added to `downloads`.
  void deliver(size_t index, std::vector<Download>& downloads) {
    Output& output = outputs[index];
    const Value& value = output_slot(index);
    output.is_copied = false;
    output.delivered_to = output.device;
    if (!value.is_tensor()) return;
    const Tensor& tensor = value.tensor();
    void* memory = output.destination.data();
    const bool is_in_place = memory != nullptr   ? tensor.raw() == memory
                             : is_remote(tensor) ? output.is_carried && tensor.owner().use_count() > 0
                                                 : tensor.owner() != nullptr;
    if (is_in_place) return;
    output.is_copied = true;
    if (memory == nullptr) {
      const bool is_reusable = output.copy.is_tensor() && output.copy.tensor().owner().use_count() == 1 &&
                               output.copy.tensor().shape() == tensor.shape();
      if (!is_reusable) output.copy = Tensor(tensor.dtype(), tensor.shape());
      memory = output.copy.tensor().raw();
    } else if (tensor.byte_size() > output.destination.size() || tensor.dtype() == DType::string) {
      fail(ErrorCode::invalid_input, "output {} is {}{}, which needs {} bytes, but its buffer has {}", index,
           tensor.dtype(), tensor.shape(), tensor.byte_size(), output.destination.size());
    } else {
      if (!output.copy.is_tensor()) output.copy = tensor;
      output.copy.tensor().assign(tensor.dtype(), tensor.shape(), memory, nullptr);
    }
    const void* const source = is_remote(tensor) ? tensor.owner().get() : tensor.raw();
    if (output.device != Device::cpu) {
      if (source != memory)
        resources.queue->send(memory, source, is_remote(tensor) ? output.device : Device::cpu,
                              tensor.byte_size());
    } else if (is_remote(tensor)) {
      downloads.push_back({memory, source, tensor.byte_size()});
    } else {
      copy_elements(tensor.dtype(), source, memory, tensor.size());
    }
  }

  std::shared_ptr<const Plan> plan;
  Resources resources;
  Execution execution;
  std::vector<Output> outputs;
};

Runner::Runner(std::shared_ptr<const Plan> plan, const RunnerOptions& options)
    : state_(std::make_unique<State>(std::move(plan), options)) {}

Runner::~Runner() = default;

void Runner::set_input(size_t index, const TensorView& view) {
  Value& slot = state_->input_slot(index);
  if (!slot.is_tensor()) slot = Tensor(view.dtype(), {}, nullptr, nullptr);
  Tensor& tensor = slot.tensor();
  if (view.device() != Device::cpu)
    return tensor.assign(view.dtype(), view.shape(), nullptr,
                         borrowed_remote(view.size() > 0 ? view.raw() : nullptr));
  const void* const data = view.raw();
  if (tensor.dtype() == view.dtype() && std::ranges::equal(tensor.shape(), view.shape()))
    return tensor.point_at(data);
  tensor.assign(view.dtype(), view.shape(), data, nullptr);
}

void Runner::set_input(size_t index, Value value) {
  state_->input_slot(index) = std::move(value);
}

void Runner::set_output(size_t index, void* memory, size_t capacity_bytes, Device device) {
  const std::span destination(static_cast<std::byte*>(memory), memory != nullptr ? capacity_bytes : 0);
  state_->outputs.at(index).destination = destination;
  state_->outputs[index].device = memory != nullptr ? device : Device::cpu;
  state_->route(index);
}

DType Runner::cache_type(size_t input) const {
  const CachedPair* const pair = state_->cached_pair(input);
  return pair != nullptr ? pair->stored : DType::undefined;
}

void Runner::set_cache(size_t input, KvCache& cache) {
  state_->cached_pair(input)->cache = &cache;
  set_input(input, cache.paged().view());
}

Workspace& Runner::workspace() {
  return state_->resources.workspace;
}

std::vector<Value> Runner::inputs_on_cpu() {
  std::vector<Value> inputs;
  for (size_t i = 0; i < state_->execution.graph().inputs.size(); ++i) {
    const CachedPair* const pair = state_->cached_pair(i);
    inputs.push_back(pair != nullptr ? pair->cache->dense()
                                     : state_->execution.on_cpu(state_->input_slot(i)));
  }
  return inputs;
}

void Runner::prepare() {
  if (state_->resources.queue) state_->resources.queue->begin_run();
  state_->execution.prepare();
}

void Runner::run() {
  Resources& resources = state_->resources;
  resources.workspace.next_run();
  if (resources.report != nullptr) {
    resources.report->clear();
    resources.run_start = std::chrono::steady_clock::now();
  }
  if (resources.queue) resources.queue->begin_run();
  state_->execution.run();
  std::vector<Download> downloads;
  for (size_t index = 0; index < state_->outputs.size(); ++index) state_->deliver(index, downloads);
  if (!downloads.empty()) resources.queue->fetch(downloads);
  if (resources.queue) resources.queue->end_run();
}

const Value& Runner::output(size_t index) const {
  const State::Output& output = state_->outputs.at(index);
  return output.is_copied ? output.copy : state_->output_slot(index);
}

Device Runner::output_device(size_t index) const {
  return state_->outputs.at(index).delivered_to;
}

Value Runner::take_output(size_t index) {
  const Value& value = output(index);
  if (!value.is_tensor()) return deep_copy(value);
  const Workspace::Block& owner = value.tensor().owner();
  if (owner.use_count() > 1) return value.tensor().clone();
  Workspace::disown(owner);
  return value;
}

void Runner::share_seeds(std::shared_ptr<Seeds> seeds) {
  state_->resources.seeds = std::move(seeds);
}
void Runner::set_report(std::vector<StepReport>* report) {
  state_->resources.report = report;
}
size_t Runner::workspace_bytes() const {
  const Resources& resources = state_->resources;
  return resources.workspace.bytes_in_use() + resources.device_arena_bytes +
         (resources.queue ? resources.queue->pool().bytes_in_use() : 0);
}
const std::shared_ptr<DeviceQueue>& Runner::device_queue() const {
  return state_->resources.queue;
}
size_t Runner::threads() const {
  return state_->resources.workers.count();
}

}  // namespace planish
