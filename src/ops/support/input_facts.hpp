#pragma once

#include "graph/operator.hpp"

namespace planish {

/// A node's inputs as its shape rule would see them, so that kernels and rewrites can share the rule's
/// reading of them: `slice_axes(InputFacts(builder, node))`.
class InputFacts : public InferContext {
 public:
  explicit InputFacts(const KernelContext& ctx);
  InputFacts(const Graph& graph, const Node& node);
  InputFacts(const Builder& builder, const Node& node);
  InputFacts(const InputFacts&) = delete;
  InputFacts& operator=(const InputFacts&) = delete;
  ~InputFacts();

 private:
  // Moving a vector leaves its elements where they are, so the base class can point into these.
  InputFacts(const Node& node, std::vector<const Fact*> present);

  std::vector<const Fact*> present_;
  std::vector<Fact> owned_;
};

}  // namespace planish
