// What a build does last, so that its engine holds each weight once: see base/snapshot.hpp.
#pragma once

#include <map>

#include "compiler/compile.hpp"

namespace planish {

/// Copies the constants that still lie in a snapshot, such as biases and embedding tables, into ordinary
/// memory, so that a run never waits for a disk. Graphs that share a constant go on sharing it.
class ResidentWeights {
 public:
  void copy_in(Compiled& compiled);

 private:
  void copy_in(Graph& graph);
  void copy_in(Tensor& tensor);

  /// By the address and size of the original.
  std::map<std::pair<const void*, size_t>, Tensor> copies_;
};

/// Evicts the snapshots that hold the network's weights.
void evict_weights(const Network& network);

}  // namespace planish
