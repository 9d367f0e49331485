// What a binder keeps from one segment to the next. A decoder has new shapes at every token, but few of its
// nodes see them, and only those are bound again.
#pragma once

#include <algorithm>

#include "runtime/layout.hpp"

namespace planish {

class BindingMemory {
 public:
  /// The last that was known of a value.
  struct Known {
    Fact fact;
    uint64_t changed_at = 0;
    /// The rest holds only for the segment that was started at this time.
    uint64_t placed_at = 0;
    MemoryLayout::Place place;
    /// Its index among the segment's reads, if it comes from a slot.
    size_t port = SIZE_MAX;
  };

  explicit BindingMemory(const Graph& graph) : values_(graph.values.size()), nodes_(graph.nodes.size()) {}

  /// Set before anything is bound.
  std::vector<CachedPair> caches;
  /// Of the last segment: a guess at the next one's.
  size_t step_count = 0;

  bool is_cached(ValueId id) const {
    return std::ranges::any_of(caches,
                               [&](const CachedPair& pair) { return id == pair.past || id == pair.present; });
  }

  uint64_t tick() { return ++time_; }
  Known& operator[](ValueId id) { return values_[id]; }

  /// Keeps the old fact, and so its contents, if the new one says the same.
  void learn(ValueId id, const Fact& fact);

  /// Null if the node has not been bound, or if one of its inputs has changed since.
  std::shared_ptr<const BoundNode> recall(size_t index, const Node& node) const;
  void keep(size_t index, std::shared_ptr<const BoundNode> bound) {
    nodes_[index] = {std::move(bound), time_};
  }

 private:
  struct Kept {
    std::shared_ptr<const BoundNode> bound;
    uint64_t time = 0;
  };

  std::vector<Known> values_;
  std::vector<Kept> nodes_;
  uint64_t time_ = 0;
};

}  // namespace planish
