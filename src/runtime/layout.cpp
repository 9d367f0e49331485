#include "runtime/layout.hpp"

#include <algorithm>

#include "base/memory.hpp"
#include "base/poison.hpp"
#include "runtime/accelerator.hpp"
#include "runtime/arena.hpp"

namespace planish {

using Place = MemoryLayout::Place;

MemoryLayout::MemoryLayout(size_t expected_steps) {
  // A step with weights has about this many of each.
  buffers_.reserve(3 * expected_steps);
  operands_.reserve(4 * expected_steps);
}

Place MemoryLayout::add(const Buffer& buffer) {
  buffers_.push_back(buffer);
  return {buffers_.size() - 1, 0, buffer.bytes};
}

Place MemoryLayout::add_constant(const Tensor& tensor) {
  return add({.home = Buffer::Home::constant, .bytes = tensor.byte_size(), .constant = tensor.raw()});
}

Place MemoryLayout::add_slot(ValueId id, size_t bytes, Device device) {
  return add({.home = Buffer::Home::read_slot, .bytes = bytes, .slot = id, .device = device});
}

Place MemoryLayout::add_result(size_t bytes, Device device) {
  return add({.bytes = bytes, .first_step = step_count_, .last_step = step_count_, .device = device});
}

Place MemoryLayout::add_device_constant(const void* address, size_t bytes, Device device) {
  return add({.home = Buffer::Home::constant, .bytes = bytes, .constant = address, .device = device});
}

Place MemoryLayout::add_arrival(const Place& source, Device device) {
  return arrivals_.emplace_back(source, add({.bytes = source.bytes, .first_step = 0, .device = device}))
      .second;
}

const void* MemoryLayout::constant_at(const Place& place) const {
  const auto* const start = static_cast<const std::byte*>(buffers_[place.buffer].constant);
  return start != nullptr ? start + place.offset : nullptr;
}

void MemoryLayout::add_step(std::span<const Place> operands) {
  for (const Place& place : operands) {
    if (place.exists()) buffers_[place.buffer].last_step = step_count_;
    operands_.push_back(place);
  }
  ++step_count_;
}

void MemoryLayout::add_export(ValueId id, Place place) {
  buffers_[place.buffer].last_step = step_count_;
  exports_.emplace_back(id, place);
}

void MemoryLayout::add_departure(Segment::Port port, Place place) {
  buffers_[place.buffer].last_step = step_count_;
  departures_.emplace_back(std::move(port), place);
}

Place MemoryLayout::resolve(Place place) const {
  while (place.exists() && buffers_[place.buffer].inside.exists()) {
    place = buffers_[place.buffer].inside.part(place.offset, place.bytes);
  }
  return place;
}

bool MemoryLayout::is_whole_arena_buffer(const Place& resolved) const {
  return resolved.exists() && buffers_[resolved.buffer].home == Buffer::Home::arena &&
         buffers_[resolved.buffer].bytes == resolved.bytes;
}

void MemoryLayout::move_into(size_t buffer, const Place& destination) {
  Buffer& host = buffers_[destination.buffer];
  host.first_step = std::min(host.first_step, buffers_[buffer].first_step);
  host.last_step = std::max(host.last_step, buffers_[buffer].last_step);
  buffers_[buffer].inside = destination;
}

void MemoryLayout::overwrite_input(const Step& step, size_t index) {
  const std::span<const Place> inputs(&operands_[step.first_address], step.input_count);
  const Place output = operands_[step.first_address + step.input_count];
  const std::vector<size_t>& allowed = step.bound->call.overwritable;
  for (const size_t candidate : allowed) {
    const Place input = resolve(inputs[candidate]);
    if (!is_whole_arena_buffer(input) || input.bytes != output.bytes ||
        buffers_[input.buffer].last_step > index)
      continue;
    bool is_safe = true;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (resolve(inputs[i]).buffer != input.buffer) continue;
      is_safe = is_safe && inputs[i].bytes == input.bytes && std::ranges::find(allowed, i) != allowed.end();
    }
    if (is_safe) return move_into(output.buffer, input);
  }
}

void MemoryLayout::gather_inputs_in_place(const Step& step) {
  const Place output = operands_[step.first_address + step.input_count];
  for (size_t i = 0; i < step.bound->call.input_offsets.size(); ++i) {
    const Place input = resolve(operands_[step.first_address + i]);
    if (!is_whole_arena_buffer(input) || input.buffer == output.buffer) continue;
    move_into(input.buffer, output.part(step.bound->call.input_offsets[i], input.bytes));
  }
}

size_t MemoryLayout::place_buffers(bool is_on_device, size_t start) {
  std::vector<LiveRange> ranges;
  std::vector<Buffer*> tenants;
  ranges.reserve(step_count_);
  tenants.reserve(step_count_);
  for (Buffer& buffer : buffers_) {
    if (buffer.home != Buffer::Home::arena || buffer.inside.exists() ||
        (buffer.device != Device::cpu) != is_on_device)
      continue;
    const size_t bytes =
        !is_on_device ? buffer.bytes + kPoisonedGap : align_up(buffer.bytes, kDeviceAlignment);
    ranges.push_back({bytes, buffer.first_step, buffer.last_step});
    tenants.push_back(&buffer);
  }
  const size_t bytes = place_in_arena(ranges);
  for (size_t i = 0; i < tenants.size(); ++i) tenants[i]->arena_offset = start + ranges[i].offset;
  return start + bytes;
}

void MemoryLayout::add_crossings(Segment::Offload& offload) {
  for (const auto& [source, copy] : arrivals_) {
    offload.arrivals.push_back(
        {{operands_.size(), buffers_[source.buffer].slot, source.offset}, source.bytes});
    operands_.push_back(copy);
  }
  for (auto& [port, place] : departures_) {
    offload.departures.push_back({std::move(port), operands_.size()});
    operands_.push_back(place);
  }
}

void MemoryLayout::finish(Segment& segment) {
  size_t scratch_bytes = 0;
  size_t device_scratch_bytes = 0;
  size_t first_address = 0;
  for (size_t index = 0; index < segment.steps.size(); ++index) {
    Step& step = segment.steps[index];
    step.first_address = first_address;
    first_address += step.input_count + step.bound->outputs.size();
    size_t& most = step.device == Device::cpu ? scratch_bytes : device_scratch_bytes;
    most = std::max(most, step.bound->call.scratch_bytes);
    step.bound->call.input_offsets.empty() ? overwrite_input(step, index) : gather_inputs_in_place(step);
  }

  for (const auto& [id, place] : exports_) {
    if (const Place source = resolve(place); is_whole_arena_buffer(source)) {
      buffers_[source.buffer].home = Buffer::Home::written_slot;
      buffers_[source.buffer].slot = id;
    } else {
      segment.copies.push_back({operands_.size(), place.bytes});
      operands_.push_back(place);
      operands_.push_back(add({.home = Buffer::Home::written_slot, .bytes = place.bytes, .slot = id}));
    }
  }
  add_crossings(segment.offload);
  segment.arena_bytes = place_buffers(false, align_up(scratch_bytes + kPoisonedGap));
  segment.arena_links.reserve(operands_.size());
  segment.offload.scratch_bytes = align_up(device_scratch_bytes, kDeviceAlignment);
  segment.offload.arena_bytes = place_buffers(true, segment.offload.scratch_bytes);

  segment.addresses.resize(operands_.size());
  for (size_t address = 0; address < operands_.size(); ++address) {
    const Place place = resolve(operands_[address]);
    if constexpr (kPoisons) segment.extents.push_back(place.bytes);
    if (!place.exists()) continue;
    const Buffer& buffer = buffers_[place.buffer];
    if (buffer.home == Buffer::Home::constant) {
      segment.addresses[address] = static_cast<std::byte*>(const_cast<void*>(buffer.constant)) + place.offset;
    } else if (buffer.home == Buffer::Home::arena) {
      (buffer.device == Device::cpu ? segment.arena_links : segment.offload.arena_links)
          .push_back({address, kNoValue, buffer.arena_offset + place.offset});
    } else {
      segment.slot_links.push_back({address, buffer.slot, place.offset});
    }
  }
}

}  // namespace planish
