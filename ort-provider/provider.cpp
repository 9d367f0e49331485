#include "provider.hpp"

#include <algorithm>

#include "context_node.hpp"
#include "partition.hpp"
#include "planish/epcontext.hpp"
#include "to_network.hpp"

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

/// Gives the inputs that were moved: those that are initializers too.
Values take_defaults_as_constants(Part& part) {
  Values defaults;
  std::erase_if(part.inputs, [&](const OrtValueInfo* input) {
    if (content_of(input) == nullptr) return false;
    defaults.push_back(input);
    part.constants.push_back(input);
    return true;
  });
  return defaults;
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
  // ONNX Runtime offers the bodies of If, Loop and Scan first. Claiming nodes in one would stop us from
  // claiming the node that holds it, which Planish runs faster as a whole.
  if (ask<const OrtNode*>(ort->Graph_GetParentNode, graph) != nullptr) return;
  for (const Nodes& group : partition(graph, logger_)) fuse(claims, group, true);
  interface_ = names_of(inputs_of(graph));
  for (const OrtValueInfo* output : outputs_of(graph)) interface_.push_back(name_of(output));
}

Part Provider::part_of(const OrtGraph* graph, const OrtNode* fused_node) const {
  Part part(nodes_of(graph), outputs_of(fused_node));
  sort_like(part.inputs, interface_);
  sort_like(part.outputs, interface_);
  return part;
}

Kernel::Builder Provider::builder_for(const OrtGraph* graph, const Part& part) const {
  return [model = to_network(graph, part, Weights::included), options = settings_.build,
          wiring = Wiring{names_of(part.inputs), names_of(part.outputs)}] {
    return WiredEngine{build(model, options), wiring};
  };
}

std::unique_ptr<Kernel> Provider::compile_one(const OrtGraph* graph, const OrtNode* fused_node,
                                              std::vector<Owned<OrtNode>>& context_nodes) {
  const Part part = part_of(graph, fused_node);
  const bool is_compiled = is_context_node(part.nodes.front());
  Part usual = part;
  const Values defaults = is_compiled ? Values() : take_defaults_as_constants(usual);
  const WiredEngine wired = is_compiled ? load_context_node(part.nodes.front(), model_path(graph), settings_)
                                        : builder_for(graph, usual)();
  if (settings_.writes_context) {
    context_nodes.push_back(make_context_node(wired, ask_text(ort->Node_GetName, fused_node),
                                              context_count_++, model_path(graph), settings_));
  }
  auto kernel = std::make_unique<Kernel>(wired, fused_node, settings_.context);
  if (!defaults.empty()) kernel->watch_defaults(defaults, builder_for(graph, part));
  return kernel;
}

void Provider::compile(std::span<const OrtGraph*> graphs, const OrtNode** fused_nodes,
                       OrtNodeComputeInfo** kernels, OrtNode** context_nodes) {
  // ONNX Runtime is handed all of them or none.
  std::vector<std::unique_ptr<Kernel>> made;
  std::vector<Owned<OrtNode>> written;
  for (size_t i = 0; i < graphs.size(); ++i) made.push_back(compile_one(graphs[i], fused_nodes[i], written));
  for (size_t i = 0; i < made.size(); ++i) kernels[i] = made[i].release();
  for (size_t i = 0; i < written.size(); ++i) context_nodes[i] = written[i].release();
}

}  // namespace planish::provider
