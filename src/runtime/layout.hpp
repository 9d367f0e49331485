#pragma once

#include "runtime/segment.hpp"

namespace planish {

/// Decides where each value of one segment lives. The binder tells it of values and steps in order; `finish`
/// then shares memory wherever lifetimes allow, and writes the segment's addresses.
class MemoryLayout {
 public:
  /// A range of one buffer.
  struct Place {
    size_t buffer = SIZE_MAX;
    size_t offset = 0;
    size_t bytes = 0;

    bool exists() const { return buffer != SIZE_MAX; }
    Place part(size_t start, size_t length) const { return {buffer, offset + start, length}; }
  };

  explicit MemoryLayout(size_t expected_steps);

  Place add_constant(const Tensor& tensor);
  Place add_device_constant(const void* address, size_t bytes, Device device);
  Place add_slot(ValueId id, size_t bytes, Device device);
  Place add_result(size_t bytes, Device device = Device::cpu);
  /// A copy on the device of something in a slot, made before the first step.
  Place add_arrival(const Place& source, Device device);

  Device device_of(const Place& place) const { return buffers_[place.buffer].device; }
  bool is_in_slot(const Place& place) const { return buffers_[place.buffer].home == Buffer::Home::read_slot; }
  ValueId slot_of(const Place& place) const { return buffers_[place.buffer].slot; }
  /// Null unless it is a constant.
  const void* constant_at(const Place& place) const;

  /// Called once for each of the segment's steps, with its inputs and then its outputs.
  void add_step(std::span<const Place> operands);
  /// The value at `place` must be in its slot when the segment ends.
  void add_export(ValueId id, Place place);
  /// The same for a value on the device.
  void add_departure(Segment::Port port, Place place);

  void finish(Segment& segment);

 private:
  struct Buffer {
    enum class Home : uint8_t { arena, constant, read_slot, written_slot };

    Home home = Home::arena;
    size_t bytes = 0;
    const void* constant = nullptr;
    ValueId slot = kNoValue;
    size_t first_step = SIZE_MAX;
    size_t last_step = 0;
    /// Set once it has become part of another.
    Place inside{};
    size_t arena_offset = 0;
    Device device = Device::cpu;
  };

  Place add(const Buffer& buffer);
  Place resolve(Place place) const;
  bool is_whole_arena_buffer(const Place& resolved) const;
  void move_into(size_t buffer, const Place& destination);
  void overwrite_input(const Step& step, size_t index);
  void gather_inputs_in_place(const Step& step);
  size_t place_buffers(bool is_on_device, size_t start);
  void add_crossings(Segment::Offload& offload);

  std::vector<Buffer> buffers_;
  std::vector<Place> operands_;
  size_t step_count_ = 0;
  std::vector<std::pair<ValueId, Place>> exports_;
  /// Each source, and its copy.
  std::vector<std::pair<Place, Place>> arrivals_;
  std::vector<std::pair<Segment::Port, Place>> departures_;
};

}  // namespace planish
