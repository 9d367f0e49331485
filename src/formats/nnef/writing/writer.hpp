#pragma once

#include "formats/archive.hpp"
#include "graph/graph.hpp"
#include "planish/nnef.hpp"

namespace planish::nnef {

/// The files of a normalised graph, with these names for its inputs and then its outputs. Throws one error
/// that lists every node that the dialect cannot express.
Members write_model(Graph graph, const std::vector<std::string>& names, NnefDialect dialect);

}  // namespace planish::nnef
