// The part of an execution that has to do with a device.
#include <algorithm>
#include <utility>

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

void Execution::fetch(ValueId id) {
  if (remotes_.empty() || remotes_[id].address == nullptr || slots_[id].tensor().raw() != nullptr) return;
  Tensor copy = allocate(slots_[id].tensor().dtype(), slots_[id].tensor().shape());
  resources_.queue->fetch(copy.raw(), remotes_[id].address, copy.byte_size());
  slots_[id] = std::move(copy);
}

void Execution::forget_remote_results() {
  for (const Ids* ids : {&graph().inputs, &graph().outputs}) {
    for (const ValueId id : *ids) {
      if (remotes_[id].address == nullptr) continue;
      slots_[id].tensor().point_at(nullptr);
      if (is_computed_[id]) remotes_[id].address = nullptr;
    }
  }
}

void Execution::link_device_arena(Segment& segment) {
  Segment::Offload& offload = segment.offload;
  std::byte* const arena = resources_.device_arena_of(offload.arena_bytes);
  if (std::exchange(offload.linked_arena, arena) == arena) return;
  for (const Segment::Link& link : offload.arena_links) segment.addresses[link.address] = arena + link.offset;
  for (Segment::CapturedGraph& captured : offload.captured_graphs) captured.replay = nullptr;
}

// The caller's device memory is copied like any other, so that a recording holds no address that may change.
void Execution::send_inputs(Segment& segment) {
  for (const Segment::Link& link : segment.slot_links) fetch(link.slot);
  link_device_arena(segment);
  for (const auto& [link, bytes] : segment.offload.arrivals) {
    const void* const remote = remotes_[link.slot].address;
    const auto* const source =
        static_cast<const std::byte*>(remote != nullptr ? remote : slots_[link.slot].tensor().raw());
    resources_.queue->send(segment.addresses[link.address], source + link.offset,
                           remote != nullptr ? resources_.queue->device() : Device::cpu, bytes);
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
  if (!std::exchange(captured->has_run, true) || captured->step_count == 1) return enqueue_all();
  if (!captured->replay) captured->replay = resources_.queue->record(enqueue_all);
  captured->replay ? captured->replay() : enqueue_all();
}

void Execution::collect_results(Segment& segment) {
  for (const auto& [port, address] : segment.offload.departures) {
    Remote& remote = remotes_[port.id];
    Value& slot = slots_[port.id];
    if (remote.destination.data() == nullptr || remote.destination.size() < port.bytes) {
      open_slot(port);
      resources_.queue->fetch(slot.tensor().raw(), segment.addresses[address], port.bytes);
      continue;
    }
    resources_.queue->send(remote.destination.data(), segment.addresses[address], resources_.queue->device(),
                           port.bytes);
    if (!slot.is_tensor()) slot = Tensor(port.dtype, {}, nullptr, nullptr);
    slot.tensor().assign(port.dtype, port.shape, nullptr, nullptr);
    remote.address = remote.destination.data();
  }
}

}  // namespace planish
