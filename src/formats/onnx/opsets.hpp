// An ONNX file has one opset for each domain, while each node of a graph has its own.
#pragma once

#include "formats/model.hpp"

namespace planish::onnx {

/// The same computation with one opset for each domain, for other programs to read. Nodes are relabelled
/// where that keeps their meaning; otherwise the whole graph is brought up to date, as for a build. Throws
/// where an operator that we do not know stands in the way.
Model unify_opsets(Model model);

/// The model with a graph that was made by normalising its own, behind the same inputs and outputs. Opsets
/// rise no further than the nodes need. Throws if a node is in a domain of Planish's own.
Model with_normalised_graph(Model model, Graph graph);

/// Relabels a unified model with this older version of the default domain, if no operator changes its form.
void lower_opset(Model& model, int64_t version);

}  // namespace planish::onnx
