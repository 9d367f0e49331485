#pragma once

#include <bit>

#include "planish/agents.hpp"

namespace planish::agents {

/// From an agent to its place in a queue. It is filled and emptied in every frame, for which a node-based map
/// would cost more than the rest of a push; this one is emptied by advancing a generation counter.
class AgentIndex {
 public:
  static constexpr size_t kAbsent = SIZE_MAX;

  /// Empties it, with room for this many agents.
  void reset(size_t capacity) {
    ++epoch_;
    if (2 * capacity < slots_.size()) return;
    slots_.assign(std::bit_ceil(2 * capacity + 2), {});
    shift_ = std::countl_zero(uint64_t{slots_.size()}) + 1;
  }

  size_t find(AgentId agent) const {
    const Slot& slot = slots_[probe(agent)];
    return slot.epoch == epoch_ ? slot.place : kAbsent;
  }

  void set(AgentId agent, size_t place) { slots_[probe(agent)] = {agent, epoch_, place}; }

 private:
  struct Slot {
    AgentId agent = 0;
    uint64_t epoch = 0;
    size_t place = 0;
  };

  /// Fibonacci hashing spreads counters and pointers alike.
  size_t probe(AgentId agent) const {
    size_t at = agent * 0x9e3779b97f4a7c15 >> shift_;
    while (slots_[at].epoch == epoch_ && slots_[at].agent != agent) at = (at + 1) & (slots_.size() - 1);
    return at;
  }

  std::vector<Slot> slots_;
  uint64_t epoch_ = 0;
  int shift_ = 0;
};

}  // namespace planish::agents
