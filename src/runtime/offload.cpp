// The part of an execution that has to do with a device.
#include <algorithm>
#include <utility>

#include "base/memory.hpp"
#include "base/remote.hpp"
#include "runtime/execution.hpp"

namespace planish {

std::byte* Resources::device_arena_of(size_t bytes) {
  if (bytes > device_cap) {
    fail(ErrorCode::workspace_exceeded,
         "this run needs {} bytes of working memory on the device, but the workspace is {} bytes", bytes,
         device_cap);
  }
  if (bytes > device_arena_bytes) {
    // Room to spare keeps a decoder, which needs a little more at each token, from moving each time.
    const size_t capacity =
        std::min(device_cap, std::max(bytes, device_arena_bytes + device_arena_bytes / 4));
    device_arena_bytes = 0;
    device_arena.reset();
    device_arena = queue->allocate(capacity);
    device_arena_bytes = capacity;
  }
  return static_cast<std::byte*>(device_arena.get());
}

std::unique_ptr<Segment> Execution::bind_within_cap(size_t first, bool may_read_contents) {
  const auto bind = [&](size_t max_scratch) {
    return bind_segment(*plan_, first, slots_, resources_.workers.count(), may_read_contents, memory_,
                        {resources_.queue.get(), max_scratch});
  };
  const size_t cap = resources_.device_cap;
  std::unique_ptr<Segment> segment = bind(cap);
  if (!segment || segment->offload.arena_bytes <= cap) return segment;
  // Only now is it known how much the tensors leave for the libraries' algorithms.
  const size_t tensor_bytes = segment->offload.arena_bytes - segment->offload.scratch_bytes;
  return bind((cap - std::min(cap, tensor_bytes)) / kDeviceAlignment * kDeviceAlignment);
}

Value Execution::on_cpu(Value value) {
  if (!is_remote(value)) return value;
  Tensor copy = allocate(value.tensor().dtype(), value.tensor().shape());
  resources_.queue->fetch(Download{copy.raw(), value.tensor().owner().get(), copy.byte_size()});
  return copy;
}

Tensor Execution::join_remote(std::span<const Value> parts, const Shape& shape) {
  DeviceQueue& queue = *resources_.queue;
  const DType dtype = parts.front().tensor().dtype();
  std::shared_ptr<void> block = queue.pool().take(dense_bytes(dtype, shape));
  auto* next = static_cast<std::byte*>(block.get());
  for (const Value& part : parts) {
    queue.send(next, part.tensor().owner().get(), queue.device(), part.tensor().byte_size());
    next += part.tensor().byte_size();
  }
  return {dtype, shape, nullptr, std::move(block)};
}

void Execution::fetch(ValueId id) {
  if (!is_remote(slots_[id])) return;
  fetched_[id] = slots_[id].tensor();
  slots_[id] = on_cpu(slots_[id]);
}

bool Execution::fetch_small_inputs(const Node& node) {
  const size_t before = fetched_.size();
  for (const ValueId id : node.inputs) {
    if (id != kNoValue && is_remote(slots_[id]) && !node.has_subgraphs() &&
        slots_[id].tensor().byte_size() <= kMaxPrecomputedBytes)
      fetch(id);
  }
  return fetched_.size() > before;
}

// The caller may change an input in the device's memory without setting it again.
void Execution::undo_fetches() {
  for (auto& [id, remote] : fetched_) {
    if (is_computed_[id]) continue;
    resources_.workspace.give_back(slots_[id].tensor().owner());
    slots_[id] = std::move(remote);
  }
  fetched_.clear();
}

void Execution::link_device_arena(Segment& segment) {
  Segment::Offload& offload = segment.offload;
  std::byte* const arena = resources_.device_arena_of(offload.arena_bytes);
  if (std::exchange(offload.linked_arena, arena) == arena) return;
  for (const Segment::Link& link : offload.arena_links) segment.addresses[link.address] = arena + link.offset;
  offload.forget_recordings();
}

// Remote tensors are copied like any other, so that a recording holds no address that may change.
void Execution::send_inputs(Segment& segment) {
  for (const Segment::Link& link : segment.slot_links) {
    // A slot that the segment is about to fill may still hold a remote tensor from the run before.
    if (is_remote(slots_[link.slot]) && std::ranges::count(segment.reads, link.slot, &Segment::Port::id) > 0)
      fetch(link.slot);
  }
  link_device_arena(segment);
  DeviceQueue& queue = *resources_.queue;
  for (const auto& [link, bytes] : segment.offload.arrivals) {
    const auto fetched = fetched_.find(link.slot);
    const Tensor& source = fetched != fetched_.end() ? fetched->second : slots_[link.slot].tensor();
    const void* const start = is_remote(source) ? source.owner().get() : source.raw();
    queue.send(segment.addresses[link.address], static_cast<const std::byte*>(start) + link.offset,
               is_remote(source) ? queue.device() : Device::cpu, bytes);
  }
}

void Execution::run_on_device(Segment& segment, Step& step) {
  Segment::Offload& offload = segment.offload;
  const auto enqueue = [&](const Step& next) {
    void* const* const inputs = &segment.addresses[next.first_address];
    auto* const scratch = static_cast<std::byte*>(const_cast<void*>(offload.linked_arena));
    next.bound->call.run({inputs, inputs + next.input_count, scratch, nullptr});
  };
  if (resources_.report != nullptr) {
    enqueue(step);
    return resources_.queue->wait();
  }
  // The first step of a CUDA graph launches all of it.
  const auto index = static_cast<size_t>(&step - segment.steps.data());
  const auto captured =
      std::ranges::lower_bound(offload.captured_graphs, index, {}, &Segment::CapturedGraph::first_step);
  if (captured == offload.captured_graphs.end() || captured->first_step != index) return;
  const auto enqueue_all = [&] { std::ranges::for_each(std::span(&step, captured->step_count), enqueue); };
  if (!captured->has_run || captured->step_count == 1) {
    // A step may have to wait the first time, which it cannot do in a capture.
    enqueue_all();
    captured->has_run = true;
    return;
  }
  if (!captured->replay) captured->replay = resources_.queue->record(enqueue_all);
  captured->replay ? captured->replay() : enqueue_all();
}

void Execution::collect_results(Segment& segment) {
  DeviceQueue& queue = *resources_.queue;
  std::vector<Download> downloads;
  for (const auto& [port, address] : segment.offload.departures) {
    const auto& [goes_to_cpu, destination] = departures_[port.id];
    if (goes_to_cpu) {
      open_slot(port);
      downloads.push_back({slots_[port.id].tensor().raw(), segment.addresses[address], port.bytes});
      continue;
    }
    release(port.id);
    std::shared_ptr<const void> memory = destination.data() != nullptr && destination.size() >= port.bytes
                                             ? borrowed_remote(destination.data())
                                             : queue.pool().take(port.bytes);
    queue.send(const_cast<void*>(memory.get()), segment.addresses[address], queue.device(), port.bytes);
    slots_[port.id] = Tensor(port.dtype, port.shape, nullptr, std::move(memory));
  }
  if (!downloads.empty()) queue.fetch(downloads);
}

}  // namespace planish
