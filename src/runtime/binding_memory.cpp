#include "runtime/binding_memory.hpp"

#include <algorithm>
#include <cstring>

namespace planish {
namespace {

bool have_same_contents(const Tensor& a, const Tensor& b) {
  if (!a || !b) return !a && !b;
  return a.raw() == b.raw() || a.size() == 0 || std::memcmp(a.raw(), b.raw(), a.byte_size()) == 0;
}

}  // namespace

void BindingMemory::learn(ValueId id, const Fact& fact) {
  Fact& old = values_[id].fact;
  if (old.dtype == fact.dtype && old.shape == fact.shape && old.elements == fact.elements &&
      have_same_contents(old.constant, fact.constant))
    return;
  old = fact;
  values_[id].changed_at = tick();
}

std::shared_ptr<const BoundNode> BindingMemory::recall(size_t index, const Node& node) const {
  const Kept& kept = nodes_[index];
  const auto has_changed = [&](ValueId id) { return id != kNoValue && values_[id].changed_at > kept.time; };
  return std::ranges::any_of(node.inputs, has_changed) ? nullptr : kept.bound;
}

}  // namespace planish
