#pragma once

#include "kernel.hpp"
#include "settings.hpp"

namespace planish::provider {

/// Planish's part in one session: it claims nodes, and turns what it is given into kernels.
class Provider : public OrtEp {
 public:
  Provider(const OrtSessionOptions* options, const OrtLogger* logger);

 private:
  void claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims);
  void compile(std::span<const OrtGraph*> graphs, const OrtNode** fused_nodes, OrtNodeComputeInfo** kernels,
               OrtNode** context_nodes);
  std::unique_ptr<Kernel> compile_one(const OrtGraph* graph, const OrtNode* fused_node,
                                      std::vector<Owned<OrtNode>>& context_nodes);
  Part part_of(const OrtGraph* graph, const OrtNode* fused_node) const;
  /// The result no longer refers to the graph.
  Kernel::Builder builder_for(const OrtGraph* graph, const Part& part) const;

  Settings settings_;
  const OrtLogger* logger_;
  /// The names of the model's inputs and then its outputs, an order that engines keep to.
  std::vector<std::string> interface_;
  size_t context_count_ = 0;
};

}  // namespace planish::provider
