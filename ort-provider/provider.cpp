#include "provider.hpp"

#include <algorithm>

#include "context_node.hpp"
#include "partition.hpp"
#include "planish/epcontext.hpp"
#include "to_onnx.hpp"

namespace planish::provider {
namespace {

void fuse(OrtEpGraphSupportInfo* claims, const Nodes& nodes, bool takes_constants) {
  const OrtNodeFusionOptions options{ORT_API_VERSION, takes_constants};
  succeed(ort->GetEpApi()->EpGraphSupportInfo_AddNodesToFuse(claims, nodes.data(), nodes.size(), &options));
}

/// Those that are named come first, in that order.
void sort_like(Values& values, const std::vector<std::string>& names) {
  auto next = values.begin();
  for (const std::string& name : names) {
    const auto found = std::ranges::find(next, values.end(), name, name_of);
    if (found != values.end()) std::iter_swap(next++, found);
  }
}

}  // namespace

Provider::Provider(const OrtSessionOptions* options, const OrtLogger* logger)
    : OrtEp{}, settings_(options), logger_(logger) {
  ort_version_supported = ORT_API_VERSION;
  GetName = [](const OrtEp*) noexcept { return kProviderName; };
  GetCapability = [](OrtEp* self, const OrtGraph* graph, OrtEpGraphSupportInfo* claims) noexcept {
    return guarded([&] { static_cast<Provider*>(self)->claim(graph, claims); });
  };
  Compile = [](OrtEp* self, const OrtGraph** graphs, const OrtNode** fused_nodes, size_t count,
               OrtNodeComputeInfo** kernels, OrtNode** context_nodes) noexcept {
    return guarded(
        [&] { static_cast<Provider*>(self)->compile({graphs, count}, fused_nodes, kernels, context_nodes); });
  };
  ReleaseNodeComputeInfos = [](OrtEp*, OrtNodeComputeInfo** kernels, size_t count) noexcept {
    for (OrtNodeComputeInfo* kernel : std::span(kernels, count)) delete static_cast<Kernel*>(kernel);
  };
}

void Provider::claim(const OrtGraph* graph, OrtEpGraphSupportInfo* claims) {
  for (const OrtNode* node : nodes_of(graph)) {
    if (is_free(node) && is_our_context_node(node)) fuse(claims, {node}, false);
  }
  // The bodies of If, Loop and Scan are offered first. Taking from one would spoil the node that holds it,
  // which Planish runs faster whole.
  if (ask<const OrtNode*>(ort->Graph_GetParentNode, graph) != nullptr) return;
  for (const Nodes& group : partition(graph, logger_)) fuse(claims, group, true);
  interface_ = names_of(inputs_of(graph));
  for (const OrtValueInfo* output : outputs_of(graph)) interface_.push_back(name_of(output));
}

WiredEngine Provider::engine_for(const OrtGraph* graph, const OrtNode* fused_node) const {
  const Nodes nodes = nodes_of(graph);
  if (is_context_node(nodes.front())) return load_context_node(nodes.front(), model_path(graph), settings_);
  Part part(nodes, outputs_of(fused_node));
  sort_like(part.inputs, interface_);
  sort_like(part.outputs, interface_);
  return {build(to_onnx(graph, part, Weights::included), settings_.build), names_of(part.inputs),
          names_of(part.outputs)};
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fused_nodes,
                       OrtNodeComputeInfo** kernels, OrtNode** context_nodes) {
  // ONNX Runtime is handed all of them or none.
  std::vector<std::unique_ptr<Kernel>> made;
  std::vector<Owned<OrtNode>> written;
  for (size_t i = 0; i < graphs.size(); ++i) {
    const WiredEngine wired = engine_for(graphs[i], fused_nodes[i]);
    made.push_back(std::make_unique<Kernel>(wired, fused_nodes[i], settings_.context));
    if (!settings_.writes_context) continue;
    written.push_back(make_context_node(wired, ask_text(ort->Node_GetName, fused_nodes[i]), context_count_++,
                                        model_path(graphs[i]), settings_));
  }
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
  for (size_t i = 0; i < written.size(); ++i) context_nodes[i] = written[i].release();
}

}  // namespace planish::provider
