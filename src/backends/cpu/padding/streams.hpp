// Finds the values of a padded batch, [batch, ..., tokens, ...], whose padding reaches no output.
#pragma once

#include <map>

#include "backends/cpu/operators.hpp"

namespace planish::cpu {

/// Values that share their tokens. A token goes from one to the next by itself, but for attention. It leaves
/// the stream only as a key that a mask lets through, by a weight that is not zero, or by its position.
struct TokenStreams {
  struct Member {
    size_t stream;
    size_t token_axis;
  };

  explicit TokenStreams(const Graph& graph);

  /// For each stream, what tells which tokens are live. It lacks `data`.
  std::vector<LiveTokensParams> streams;
  /// For each value.
  std::vector<std::optional<Member>> members;
  /// By a node's output, its input that counts only where some weights are not zero, as in a masked mean.
  std::map<ValueId, size_t> weighted_inputs;
};

}  // namespace planish::cpu
