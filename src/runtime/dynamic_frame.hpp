// What a fast kernel works with when only running it can tell the shapes of its outputs.
#pragma once

#include <array>

#include "base/shape.hpp"
#include "base/workers.hpp"
#include "graph/graph.hpp"
#include "runtime/workspace.hpp"

namespace planish {

/// All its memory comes from the workspace and goes back there, so a run like an earlier one allocates
/// nothing.
class DynamicFrame {
 public:
  /// `slots` has every value of the node's graph.
  DynamicFrame(const Node& node, std::span<Value> slots, Workspace& workspace, Workers& workers)
      : node_(node), slots_(slots), workspace_(workspace), workers_(workers) {}

  const Node& node() const { return node_; }
  const Attributes& attrs() const { return node_.attrs; }
  Workers& workers() const { return workers_; }
  bool has_input(size_t i) const { return node_.input(i) != kNoValue && !slots_[node_.inputs[i]].is_none(); }
  bool has_tensor(size_t i) const { return has_input(i) && slots_[node_.inputs[i]].is_tensor(); }
  const Tensor& input(size_t i) const { return slots_[node_.inputs[i]].tensor(); }
  bool has_output(size_t i) const { return node_.output(i) != kNoValue; }

  /// Gives an output its type and shape. Its elements are unset.
  void* output(size_t i, DType dtype, IntSpan shape);
  template <class T>
  T* output(size_t i, std::initializer_list<int64_t> shape) {
    return static_cast<T*>(output(i, dtype_of<T>(), shape));
  }

  /// Aligned memory, which lasts until `finish`.
  template <class T>
  T* scratch(int64_t count) {
    return static_cast<T*>(borrow(count * sizeof(T)));
  }
  /// Lets later runs have the scratch memory.
  void finish();

 private:
  static constexpr size_t kMaxScratchBlocks = 4;

  void* borrow(size_t bytes);

  const Node& node_;
  std::span<Value> slots_;
  Workspace& workspace_;
  Workers& workers_;
  std::array<Workspace::Block, kMaxScratchBlocks> borrowed_;
  size_t borrowed_count_ = 0;
};

}  // namespace planish
