// Reading the graphs that ONNX Runtime shows to a provider. They last only until its call returns.
#pragma once

#include "ort.hpp"

namespace planish::provider {

using Nodes = std::vector<const OrtNode*>;
/// Null stands for an optional input or output that is left out.
using Values = std::vector<const OrtValueInfo*>;

/// Each after those that it reads.
Nodes nodes_of(const OrtGraph* graph);
Values inputs_of(const OrtGraph* graph);
Values outputs_of(const OrtGraph* graph);
/// Empty for a model that came from memory.
std::string model_path(const OrtGraph* graph);

Values inputs_of(const OrtNode* node);
Values outputs_of(const OrtNode* node);
/// Whether no provider has taken it yet.
bool is_free(const OrtNode* node);
/// Its inputs that are present, and the outer values that its subgraphs read.
Values reads_of(const OrtNode* node);

/// Empty for null.
std::string name_of(const OrtValueInfo* value);
std::vector<std::string> names_of(const Values& values);
/// An initializer that a caller cannot override.
bool is_constant(const OrtValueInfo* value);
/// Null unless it is an initializer.
const OrtValue* content_of(const OrtValueInfo* value);
/// Null unless it is known to be a tensor.
const OrtTensorTypeAndShapeInfo* tensor_type(const OrtValueInfo* value);
DType dtype_of(const OrtTensorTypeAndShapeInfo* type);

/// Numbers come as their bytes, and each of several strings ends in a zero.
std::string read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type);

/// Some nodes of a graph, and the values that cross their border.
struct Part {
  /// Of `sorted_nodes`, whose results `wanted` are read from outside.
  Part(Nodes sorted_nodes, Values wanted);

  Nodes nodes;
  Values inputs;
  Values constants;
  Values outputs;
};

}  // namespace planish::provider
