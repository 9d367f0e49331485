#include "graph.hpp"

#include <filesystem>
#include <unordered_set>
#include <utility>

namespace planish::provider {

using ValueRef = const OrtValueInfo*;

Nodes nodes_of(const OrtGraph* graph) {
  return ask_list<const OrtNode*>(ort->Graph_GetNumNodes, ort->Graph_GetNodes, graph);
}

Values inputs_of(const OrtGraph* graph) {
  return ask_list<ValueRef>(ort->Graph_GetNumInputs, ort->Graph_GetInputs, graph);
}

Values outputs_of(const OrtGraph* graph) {
  return ask_list<ValueRef>(ort->Graph_GetNumOutputs, ort->Graph_GetOutputs, graph);
}

std::string model_path(const OrtGraph* graph) {
  return std::filesystem::path(ask<const ORTCHAR_T*>(ort->Graph_GetModelPath, graph)).string();
}

Values inputs_of(const OrtNode* node) {
  return ask_list<ValueRef>(ort->Node_GetNumInputs, ort->Node_GetInputs, node);
}

Values outputs_of(const OrtNode* node) {
  return ask_list<ValueRef>(ort->Node_GetNumOutputs, ort->Node_GetOutputs, node);
}

bool is_free(const OrtNode* node) {
  return ask_text(ort->Node_GetEpName, node).empty();
}

Values reads_of(const OrtNode* node) {
  Values values = inputs_of(node);
  const Values captured =
      ask_list<ValueRef>(ort->Node_GetNumImplicitInputs, ort->Node_GetImplicitInputs, node);
  values.insert(values.end(), captured.begin(), captured.end());
  std::erase(values, nullptr);
  return values;
}

std::string name_of(ValueRef value) {
  return value != nullptr ? ask_text(ort->GetValueInfoName, value) : "";
}

std::vector<std::string> names_of(const Values& values) {
  std::vector<std::string> names;
  for (const OrtValueInfo* value : values) names.push_back(name_of(value));
  return names;
}

bool is_constant(ValueRef value) {
  return ask<bool>(ort->ValueInfo_IsConstantInitializer, value);
}

const OrtValue* content_of(ValueRef value) {
  return ask<const OrtValue*>(ort->ValueInfo_GetInitializerValue, value);
}

const OrtTensorTypeAndShapeInfo* tensor_type(ValueRef value) {
  const OrtTypeInfo* type = nullptr;
  // The call fails for a value with no type, which is no error here.
  ort->ReleaseStatus(ort->GetValueInfoTypeInfo(value, &type));
  if (type == nullptr || ask<ONNXType>(ort->GetOnnxTypeFromTypeInfo, type) != ONNX_TYPE_TENSOR)
    return nullptr;
  return ask<const OrtTensorTypeAndShapeInfo*>(ort->CastTypeInfoToTensorInfo, type);
}

DType dtype_of(const OrtTensorTypeAndShapeInfo* type) {
  if (type == nullptr) return DType::undefined;
  return static_cast<DType>(ask<ONNXTensorElementDataType>(ort->GetTensorElementType, type));
}

std::string read_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  size_t size = 0;
  // The first call fails for lack of a buffer, and reports the size that is needed.
  ort->ReleaseStatus(ort->ReadOpAttr(attribute, type, nullptr, 0, &size));
  std::string bytes(size, '\0');
  succeed(ort->ReadOpAttr(attribute, type, bytes.data(), size, &size));
  return bytes;
}

Part::Part(Nodes sorted_nodes, Values wanted) : nodes(std::move(sorted_nodes)), outputs(std::move(wanted)) {
  std::unordered_set<ValueRef> known;
  for (const OrtNode* node : nodes) {
    for (const OrtValueInfo* value : reads_of(node)) {
      if (known.insert(value).second) (is_constant(value) ? constants : inputs).push_back(value);
    }
    for (const OrtValueInfo* value : outputs_of(node)) known.insert(value);
  }
}

}  // namespace planish::provider
