#pragma once

#include <map>
#include <set>

#include "ops/builder.hpp"

namespace planish {

/// Moves images to channels-last for the operators that want them so, and carries the transposition back to
/// channels-first on through every operator that does not mind, until it cancels or must be done.
class ChannelsLast {
 public:
  ValueId enter(Builder& builder, ValueId image, size_t rank);
  ValueId leave(Builder& builder, ValueId image);
  /// Whether `enter` would need no Transpose that is not there already.
  bool is_at_hand(const Builder& builder, ValueId image, size_t rank) const;

  /// A rule.
  Ids carry(Builder& builder, const Node& node);

 private:
  ValueId transposed(Builder& builder, ValueId id, const Ints& permutation);
  ValueId enter_as_rank(Builder& builder, ValueId id, size_t rank);
  Ids carry_with_axes(Builder& builder, const Node& node, size_t rank);

  std::map<std::pair<ValueId, Ints>, ValueId> made_;
  std::set<ValueId> left_;
};

}  // namespace planish
