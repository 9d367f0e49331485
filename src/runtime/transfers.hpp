#pragma once

#include <map>
#include <set>

#include "runtime/accelerator.hpp"
#include "runtime/layout.hpp"

namespace planish {

/// The binder's part that has a device: it binds the steps that run there, and copies each value across,
/// once, when the other side first reads it.
class Transfers {
 public:
  using Place = MemoryLayout::Place;

  Transfers(DeviceTerms device, MemoryLayout& layout, Segment& segment)
      : queue_(*device.queue), max_scratch_(device.max_scratch), layout_(layout), segment_(segment) {}

  /// The constant at this place is the engine's, and not just this segment's.
  void note_weights(const Place& place) { weights_.insert(place.buffer); }

  /// Gives the device's call if that is to run the step. Either way, `inputs` then lie on the step's side,
  /// and the step must be the segment's next.
  Call assign(const BindRequest& request, Device planned, Step& step, std::span<Place> inputs);

  /// From where a value leaves the segment: the CPU's side if it has been there, and the device's if it is
  /// only a view of a remote tensor.
  Place exported(const Place& place, bool views_remote_tensor);

 private:
  Place brought_to(Device device, const Place& place, const Fact& fact);
  Place add_copy(Device device, const Place& place, const Fact& fact);
  void extend_capture();

  DeviceQueue& queue_;
  size_t max_scratch_;
  MemoryLayout& layout_;
  Segment& segment_;
  std::set<size_t> weights_;
  /// The copy on the other side, by buffer, offset and size.
  std::map<std::array<size_t, 3>, Place> twins_;
};

}  // namespace planish
