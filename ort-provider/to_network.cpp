#include "to_network.hpp"

#include <algorithm>
#include <deque>

#include "base/snapshot.hpp"
#include "compiler/network_impl.hpp"
#include "formats/onnx/packing.hpp"
#include "formats/onnx/scope.hpp"
#include "ops/registry.hpp"

namespace planish::provider {
namespace {

// Shapes, axes and other operands that an operator may need to know are smaller than this.
constexpr int64_t kMaxSmallElements = 256;

/// Anything but a tensor is inside a subgraph, where Planish infers the type.
Fact declared_fact(const OrtValueInfo* value) {
  const OrtTensorTypeAndShapeInfo* const type = tensor_type(value);
  if (type == nullptr) return {};
  Fact fact = Fact::tensor(dtype_of(type));
  if (!ort->TensorTypeAndShape_HasShape(type)) return fact;
  const auto sizes = ask_list<int64_t>(ort->GetDimensionsCount, ort->GetDimensions, type);
  const auto symbols = ask_list<const char*>(ort->GetDimensionsCount, ort->GetSymbolicDimensions, type);
  fact.shape.emplace();
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    const bool is_named = symbols[axis] != nullptr && *symbols[axis] != '\0';
    fact.shape->push_back(sizes[axis] >= 0 ? Dim(sizes[axis])
                          : is_named       ? Dim::symbol(symbols[axis])
                                           : Dim());
  }
  return fact;
}

Tensor copy_of(const OrtValue* value) {
  const TensorRef type(value);
  Shape shape(type.dims, type.dims + type.rank);
  if (type.dtype != DType::string) {
    const std::string_view bytes(static_cast<const char*>(ask<const void*>(ort->GetTensorData, value)),
                                 ask<size_t>(ort->GetTensorSizeInBytes, value));
    return onnx::unpack(type.dtype, std::move(shape),
                        snapshot(bytes.size(), [&](PieceVisitor put) { put(bytes); }));
  }
  Tensor strings(DType::string, std::move(shape));
  for (size_t i = 0; std::string & element : strings.values<std::string>()) {
    element.resize(ask<size_t>(ort->GetStringTensorElementLength, value, i));
    succeed(ort->GetStringTensorElement(value, element.size(), i++, element.data()));
  }
  return strings;
}

template <class Number>
Attribute numbers_attribute(const std::string& name, const std::string& bytes, bool is_list) {
  std::vector<Number> numbers(bytes.size() / sizeof(Number));
  bytes.copy(reinterpret_cast<char*>(numbers.data()), bytes.size());
  return is_list ? Attribute(name, std::move(numbers)) : Attribute(name, numbers.at(0));
}

Attribute to_attribute(const OrtOpAttr* attribute, OrtOpAttrType type) {
  const std::string name = ask_text(ort->OpAttr_GetName, attribute);
  if (type == ORT_OP_ATTR_TENSOR) {
    const Owned<OrtValue> value(ask<OrtValue*>(ort->OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                ort->ReleaseValue);
    return {name, copy_of(value.get())};
  }
  const std::string bytes = read_attribute(attribute, type);
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS)
    return numbers_attribute<int64_t>(name, bytes, type == ORT_OP_ATTR_INTS);
  if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS)
    return numbers_attribute<float>(name, bytes, type == ORT_OP_ATTR_FLOATS);
  if (type == ORT_OP_ATTR_STRING) return {name, std::string_view(bytes)};
  std::vector<std::string> strings;
  for (size_t at = 0; at < bytes.size(); at += strings.back().size() + 1) strings.emplace_back(&bytes[at]);
  return {name, std::move(strings)};
}

class Converter {
 public:
  explicit Converter(const OrtGraph* graph) {
    const auto count = ask<size_t>(ort->Graph_GetNumOperatorSets, graph);
    std::vector<const char*> domains(count);
    std::vector<int64_t> versions(count);
    succeed(ort->Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
    for (size_t i = 0; i < count; ++i) opsets_[domains[i]] = versions[i];
    model_.ir_version = ask<int64_t>(ort->Graph_GetOnnxIRVersion, graph);
    model_.opsets[""] = opsets_[""];
  }

  Model convert(const Part& part) && {
    onnx::Draft draft;
    add_graph(part, draft, nullptr);
    model_.graph = draft.finish({});
    return std::move(model_);
  }

 private:
  ValueId define(onnx::Scope& scope, const OrtValueInfo* value, Fact fact) {
    const std::string& name = names_.emplace_back(name_of(value));
    return name.empty() ? kNoValue : scope.ids[name] = scope.draft.add_value(name, std::move(fact));
  }

  void add_graph(const Part& part, onnx::Draft& draft, const onnx::Scope* outer) {
    onnx::Scope scope{.draft = draft, .call = call_, .outer = outer};
    for (const OrtValueInfo* value : part.constants)
      define(scope, value, Fact::of(copy_of(content_of(value))));
    for (const OrtValueInfo* value : part.inputs)
      draft.graph.inputs.push_back(define(scope, value, declared_fact(value)));
    for (const OrtNode* node : part.nodes) add_node(node, scope);
    for (const OrtValueInfo* value : part.outputs) {
      const ValueId id = draft.graph.outputs.emplace_back(scope.find(name_of(value), draft));
      if (draft.graph.fact(id).kind == Fact::Kind::unknown) draft.graph.fact(id) = declared_fact(value);
    }
  }

  void add_node(const OrtNode* given, onnx::Scope& scope) {
    Node node;
    node.domain = ask_text(ort->Node_GetDomain, given);
    node.op = ask_text(ort->Node_GetOperatorType, given);
    node.opset = model_.opsets[node.domain] = opsets_.try_emplace(node.domain, 1).first->second;
    if (is_internal_domain(node.domain))
      throw Error(ErrorCode::unsupported_operator, "its domain is reserved");
    node.origin = std::make_shared<Origin>(Origin{std::ssize(scope.draft.graph.nodes),
                                                  ask_text(ort->Node_GetName, given),
                                                  qualified_name(node.domain, node.op), node.opset});
    for (const std::string& name : names_of(inputs_of(given)))
      node.inputs.push_back(name.empty() ? kNoValue : scope.find(name, scope.draft));
    for (const OrtOpAttr* attribute :
         ask_list<const OrtOpAttr*>(ort->Node_GetNumAttributes, ort->Node_GetAttributes, given)) {
      const auto type = ask<OrtOpAttrType>(ort->OpAttr_GetType, attribute);
      if (type != ORT_OP_ATTR_GRAPH) node.attrs.set(to_attribute(attribute, type));
    }
    add_subgraphs(given, node, scope);
    for (const OrtValueInfo* value : outputs_of(given)) node.outputs.push_back(define(scope, value, {}));
    scope.draft.graph.nodes.push_back(std::move(node));
  }

  void add_subgraphs(const OrtNode* given, Node& node, const onnx::Scope& scope) {
    const auto count = ask<size_t>(ort->Node_GetNumSubgraphs, given);
    if (count == 0) return;
    std::vector<const OrtGraph*> graphs(count);
    std::vector<const char*> names(count);
    succeed(ort->Node_GetSubgraphs(given, graphs.data(), count, names.data()));
    std::deque<onnx::Draft> drafts;
    Ids captures;
    for (const OrtGraph* graph : graphs) {
      Part whole(nodes_of(graph), outputs_of(graph));
      whole.inputs = inputs_of(graph);
      std::erase_if(whole.inputs, is_constant);
      whole.constants =
          ask_list<const OrtValueInfo*>(ort->Graph_GetNumInitializers, ort->Graph_GetInitializers, graph);
      add_graph(whole, drafts.emplace_back(&scope.draft), &scope);
      for (const ValueId id : drafts.back().captured()) {
        if (std::ranges::count(captures, id) == 0) captures.push_back(id);
      }
    }
    for (size_t i = 0; i < count; ++i)
      node.attrs.set({names[i], std::make_shared<const Graph>(drafts[i].finish(captures))});
    node.inputs.insert(node.inputs.end(), captures.begin(), captures.end());
    node.capture_count = captures.size();
  }

  Model model_;
  /// All that the session imports, of which the model lists only those that it uses.
  std::map<std::string, int64_t> opsets_;
  onnx::Call call_;
  /// Scopes only refer to names.
  std::deque<std::string> names_;
};

Part without_weights(Part part) {
  std::erase_if(part.constants, [&](const OrtValueInfo* constant) {
    const OrtTensorTypeAndShapeInfo* const type = tensor_type(constant);
    const bool is_large =
        type != nullptr && ask<size_t>(ort->GetTensorShapeElementCount, type) > kMaxSmallElements;
    if (is_large) part.inputs.push_back(constant);
    return is_large;
  });
  return part;
}

}  // namespace

Network to_network(const OrtGraph* graph, const Part& part, Weights weights) {
  return make_network(Converter(graph).convert(weights == Weights::left_out ? without_weights(part) : part));
}

}  // namespace planish::provider
