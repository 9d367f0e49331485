#include "runtime/transfers.hpp"

#include <algorithm>

#include "base/dtype.hpp"
#include "graph/operator.hpp"

namespace planish {
namespace {

using Place = MemoryLayout::Place;

std::array<size_t, 3> key_of(const Place& place) {
  return {place.buffer, place.offset, place.bytes};
}

/// What a profile shows copies as.
const Node& copy_node(Device device) {
  static const std::array<Node, 2> kNodes = [] {
    std::array<Node, 2> nodes;
    nodes[0].op = "CopyToCpu";
    nodes[1].op = "CopyToDevice";
    return nodes;
  }();
  return kNodes[device == Device::cpu ? 0 : 1];
}

}  // namespace

Call Transfers::assign(const BindRequest& request, Device planned, Step& step, std::span<Place> inputs) {
  DeviceCall bound = planned == Device::cpu ? DeviceCall() : queue_.bind(request, max_scratch_);
  if (bound.call.run) step.device = planned;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool is_read = step.device == Device::cpu || std::ranges::count(bound.read_inputs, i) > 0;
    inputs[i] =
        is_read && request.has_input(i) ? brought_to(step.device, inputs[i], *request.inputs[i]) : Place();
  }
  if (step.device != Device::cpu) extend_capture();
  return std::move(bound.call);
}

Place Transfers::exported(const Place& place, bool views_remote_tensor) {
  if (views_remote_tensor) return brought_to(queue_.device(), place, {});
  const auto twin = twins_.find(key_of(place));
  return layout_.device_of(place) != Device::cpu && twin != twins_.end() ? twin->second : place;
}

Place Transfers::brought_to(Device device, const Place& place, const Fact& fact) {
  if (layout_.device_of(place) == device) return place;
  Place& twin = twins_[key_of(place)];
  if (twin.exists()) return twin;
  if (const void* const data = layout_.constant_at(place)) {
    const auto& copy = segment_.offload.constants.emplace_back(
        queue_.constant(data, place.bytes, weights_.contains(place.buffer)));
    return twin = layout_.add_device_constant(copy.get(), place.bytes, device);
  }
  return twin =
             layout_.is_in_slot(place) ? layout_.add_arrival(place, device) : add_copy(device, place, fact);
}

Place Transfers::add_copy(Device device, const Place& place, const Fact& fact) {
  const auto copy = [queue = &queue_, device, bytes = place.bytes](const Frame& frame) {
    if (device == Device::cpu) return queue->fetch(Download{frame.outputs[0], frame.inputs[0], bytes});
    queue->send(frame.outputs[0], frame.inputs[0], Device::cpu, bytes);
  };
  const std::array operands{place, layout_.add_result(place.bytes, device)};
  layout_.add_step(operands);
  segment_.steps.push_back({.node = &copy_node(device),
                            .bound = std::make_shared<const BoundNode>(
                                BoundNode{.outputs = {fact}, .call = {.run = copy, .kernel = "transfer"}}),
                            .input_count = 1,
                            .bytes_touched = place.bytes});
  return operands[1];
}

void Transfers::extend_capture() {
  std::vector<Segment::CapturedGraph>& captured_graphs = segment_.offload.captured_graphs;
  const size_t step = segment_.steps.size();
  if (captured_graphs.empty() ||
      captured_graphs.back().first_step + captured_graphs.back().step_count != step)
    captured_graphs.push_back({step});
  ++captured_graphs.back().step_count;
}

}  // namespace planish
