#include "to_onnx.hpp"

#include <cstring>
#include <filesystem>
#include <protozero/pbf_writer.hpp>
#include <set>

#include "planish/error.hpp"

namespace planish::provider {
namespace {

using Message = protozero::pbf_writer;

// From onnx.proto: the numbers of fields, and of the types of attributes.
// clang-format off
namespace model_field { enum : uint8_t { ir_version = 1, graph = 7, opset_import = 8 }; }
namespace opset_field { enum : uint8_t { domain = 1, version = 2 }; }
namespace graph_field { enum : uint8_t { node = 1, name = 2, initializer = 5, input = 11, output = 12 }; }
namespace node_field { enum : uint8_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7 }; }
namespace attribute_field { enum : uint8_t { name = 1, f = 2, i = 3, s = 4, t = 5, g = 6, floats = 7, ints = 8, strings = 9, type = 20 }; }
namespace attribute_type { enum : uint8_t { f = 1, i, s, t, g, floats, ints, strings }; }
namespace tensor_field { enum : uint8_t { dims = 1, data_type = 2, string_data = 6, name = 8, raw_data = 9, external_data = 13, data_location = 14 }; }
namespace entry_field { enum : uint8_t { key = 1, value = 2 }; }
namespace value_field { enum : uint8_t { name = 1, type = 2 }; }
namespace type_field { enum : uint8_t { tensor = 1, elem_type = 1, shape = 2, dim = 1, dim_value = 1, dim_param = 2 }; }
// clang-format on

// Shapes, axes and other operands that an operator may need to know are smaller than this.
constexpr int64_t kMostSmallElements = 256;
// Protobuf stops at 2 GiB. This leaves room for the graph.
constexpr size_t kMostInlineBytes = size_t{1900} << 20;

/// Written apart, since protozero drops a nested message that stays empty: a scalar's shape, an unknown size.
std::string shape_message(const OrtTensorTypeAndShapeInfo* type) {
  const auto sizes = ask_list<int64_t>(ort->GetDimensionsCount, ort->GetDimensions, type);
  const auto symbols = ask_list<const char*>(ort->GetDimensionsCount, ort->GetSymbolicDimensions, type);
  std::string shape;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::string dim;
    if (sizes[axis] >= 0) {
      Message(dim).add_int64(type_field::dim_value, sizes[axis]);
    } else if (symbols[axis] != nullptr && *symbols[axis] != '\0') {
      Message(dim).add_string(type_field::dim_param, symbols[axis]);
    }
    Message(shape).add_message(type_field::dim, dim);
  }
  return shape;
}

/// Anything but a tensor is inside a subgraph, where Planish infers the type.
void write_value(Message message, const OrtValueInfo* value) {
  message.add_string(value_field::name, name_of(value));
  const OrtTensorTypeAndShapeInfo* const type = tensor_type(value);
  if (type == nullptr) return;
  Message any_type(message, value_field::type);
  Message tensor(any_type, type_field::tensor);
  tensor.add_int32(type_field::elem_type, static_cast<int32_t>(dtype_of(type)));
  if (ort->TensorTypeAndShape_HasShape(type)) tensor.add_message(type_field::shape, shape_message(type));
}

/// Gives the number of elements.
size_t write_tensor_type(Message& message, const TensorRef& tensor) {
  size_t count = 1;
  for (size_t axis = 0; axis < tensor.rank; ++axis) {
    message.add_int64(tensor_field::dims, tensor.dims[axis]);
    count *= tensor.dims[axis];
  }
  message.add_int32(tensor_field::data_type, static_cast<int32_t>(tensor.dtype));
  return count;
}

void write_tensor(Message& message, const OrtValue* value) {
  const TensorRef tensor(value);
  const size_t count = write_tensor_type(message, tensor);
  if (tensor.dtype != DType::string) {
    const auto* const data = static_cast<const char*>(ask<const void*>(ort->GetTensorData, value));
    if (count > 0)
      message.add_bytes(tensor_field::raw_data, data, ask<size_t>(ort->GetTensorSizeInBytes, value));
    return;
  }
  for (size_t i = 0; i < count; ++i) {
    std::string element(ask<size_t>(ort->GetStringTensorElementLength, value, i), '\0');
    succeed(ort->GetStringTensorElement(value, element.size(), i, element.data()));
    message.add_bytes(tensor_field::string_data, element);
  }
}

void write_location(Message& message, const OrtExternalInitializerInfo* place) {
  const auto add = [&](const char* key, const std::string& value) {
    Message entry(message, tensor_field::external_data);
    entry.add_string(entry_field::key, key);
    entry.add_string(entry_field::value, value);
  };
  add("location", std::filesystem::path(ort->ExternalInitializerInfo_GetFilePath(place)).string());
  add("offset", std::to_string(ort->ExternalInitializerInfo_GetFileOffset(place)));
  add("length", std::to_string(ort->ExternalInitializerInfo_GetByteSize(place)));
  message.add_int32(tensor_field::data_location, 1);
}

void write_attribute(Message message, const OrtOpAttr* attribute, OrtOpAttrType type) {
  message.add_string(attribute_field::name, ask_text(ort->OpAttr_GetName, attribute));
  const auto set_type = [&](int32_t code) { message.add_int32(attribute_field::type, code); };
  if (type == ORT_OP_ATTR_TENSOR) {
    set_type(attribute_type::t);
    const Owned<OrtValue> value(ask<OrtValue*>(ort->OpAttr_GetTensorAttributeAsOrtValue, attribute),
                                ort->ReleaseValue);
    Message tensor(message, attribute_field::t);
    return write_tensor(tensor, value.get());
  }
  const std::string bytes = read_attribute(attribute, type);
  const auto for_each = [&](auto number, const auto& add) {
    for (size_t at = 0; at < bytes.size(); at += sizeof number) {
      std::memcpy(&number, &bytes[at], sizeof number);
      add(number);
    }
  };
  if (type == ORT_OP_ATTR_INT || type == ORT_OP_ATTR_INTS) {
    const bool is_list = type == ORT_OP_ATTR_INTS;
    set_type(is_list ? attribute_type::ints : attribute_type::i);
    for_each(int64_t{},
             [&](int64_t i) { message.add_int64(is_list ? attribute_field::ints : attribute_field::i, i); });
  } else if (type == ORT_OP_ATTR_FLOAT || type == ORT_OP_ATTR_FLOATS) {
    const bool is_list = type == ORT_OP_ATTR_FLOATS;
    set_type(is_list ? attribute_type::floats : attribute_type::f);
    for_each(float{},
             [&](float f) { message.add_float(is_list ? attribute_field::floats : attribute_field::f, f); });
  } else if (type == ORT_OP_ATTR_STRING) {
    set_type(attribute_type::s);
    message.add_bytes(attribute_field::s, bytes);
  } else {
    set_type(attribute_type::strings);
    for (size_t at = 0; at < bytes.size(); at += std::strlen(&bytes[at]) + 1) {
      message.add_bytes(attribute_field::strings, &bytes[at]);
    }
  }
}

class Writer {
 public:
  /// With `refers_to_files`, weights that lie in the model's data files stay there.
  explicit Writer(bool refers_to_files) : refers_to_files_(refers_to_files) {}

  void write_graph(Message message, const Part& part) {
    message.add_string(graph_field::name, "graph");
    for (const OrtNode* node : part.nodes) write_node({message, graph_field::node}, node);
    for (const OrtValueInfo* value : part.inputs) write_value({message, graph_field::input}, value);
    for (const OrtValueInfo* value : part.outputs) write_value({message, graph_field::output}, value);
    for (const OrtValueInfo* value : part.constants)
      write_constant({message, graph_field::initializer}, value);
  }

  /// Those that the nodes written so far use.
  void write_opsets(Message& model, const OrtGraph* graph) const {
    const auto count = ask<size_t>(ort->Graph_GetNumOperatorSets, graph);
    std::vector<const char*> domains(count);
    std::vector<int64_t> versions(count);
    succeed(ort->Graph_GetOperatorSets(graph, domains.data(), versions.data(), count));
    for (size_t i = 0; i < count; ++i) {
      if (!domains_.contains(domains[i])) continue;
      Message opset(model, model_field::opset_import);
      opset.add_string(opset_field::domain, domains[i]);
      opset.add_int64(opset_field::version, versions[i]);
    }
  }

 private:
  void write_constant(Message message, const OrtValueInfo* constant) const {
    message.add_string(tensor_field::name, name_of(constant));
    const Owned<OrtExternalInitializerInfo> place(
        refers_to_files_
            ? ask<OrtExternalInitializerInfo*>(ort->ValueInfo_GetExternalInitializerInfo, constant)
            : nullptr,
        ort->ReleaseExternalInitializerInfo);
    if (!place) return write_tensor(message, content_of(constant));
    write_tensor_type(message, TensorRef(content_of(constant)));
    write_location(message, place.get());
  }

  void write_node(Message message, const OrtNode* node) {
    const std::string& domain = *domains_.insert(ask_text(ort->Node_GetDomain, node)).first;
    message.add_string(node_field::domain, domain);
    message.add_string(node_field::op_type, ask_text(ort->Node_GetOperatorType, node));
    message.add_string(node_field::name, ask_text(ort->Node_GetName, node));
    for (const std::string& name : names_of(inputs_of(node))) message.add_string(node_field::input, name);
    for (const std::string& name : names_of(outputs_of(node))) message.add_string(node_field::output, name);
    for (const OrtOpAttr* attribute :
         ask_list<const OrtOpAttr*>(ort->Node_GetNumAttributes, ort->Node_GetAttributes, node)) {
      const auto type = ask<OrtOpAttrType>(ort->OpAttr_GetType, attribute);
      if (type != ORT_OP_ATTR_GRAPH) write_attribute({message, node_field::attribute}, attribute, type);
    }
    write_subgraphs(message, node);
  }

  void write_subgraphs(Message& message, const OrtNode* node) {
    const auto count = ask<size_t>(ort->Node_GetNumSubgraphs, node);
    if (count == 0) return;
    std::vector<const OrtGraph*> graphs(count);
    std::vector<const char*> names(count);
    succeed(ort->Node_GetSubgraphs(node, graphs.data(), count, names.data()));
    for (size_t i = 0; i < count; ++i) {
      // What it reads from outside, it reads by name.
      Part whole(nodes_of(graphs[i]), outputs_of(graphs[i]));
      whole.inputs = inputs_of(graphs[i]);
      std::erase_if(whole.inputs, is_constant);
      whole.constants =
          ask_list<const OrtValueInfo*>(ort->Graph_GetNumInitializers, ort->Graph_GetInitializers, graphs[i]);
      Message attribute(message, node_field::attribute);
      attribute.add_string(attribute_field::name, names[i]);
      attribute.add_int32(attribute_field::type, attribute_type::g);
      write_graph({attribute, attribute_field::g}, whole);
    }
  }

  bool refers_to_files_;
  std::set<std::string> domains_{""};
};

Part without_weights(Part part) {
  std::erase_if(part.constants, [&](const OrtValueInfo* constant) {
    const OrtTensorTypeAndShapeInfo* const type = tensor_type(constant);
    const bool is_large =
        type != nullptr && ask<size_t>(ort->GetTensorShapeElementCount, type) > kMostSmallElements;
    if (is_large) part.inputs.push_back(constant);
    return is_large;
  });
  return part;
}

size_t weight_bytes(const Part& part) {
  size_t total = 0;
  for (const OrtValueInfo* constant : part.constants) {
    const OrtValue* const content = content_of(constant);
    if (TensorRef(content).dtype != DType::string) total += ask<size_t>(ort->GetTensorSizeInBytes, content);
  }
  return total;
}

}  // namespace

Source to_onnx(const OrtGraph* graph, const Part& part, Weights weights) {
  if (weights == Weights::left_out) return to_onnx(graph, without_weights(part), Weights::included);
  const size_t bytes = weight_bytes(part);
  const bool refers_to_files = bytes > kMostInlineBytes;
  const auto file = std::make_shared<std::string>();
  // Growing would hold the weights twice.
  if (!refers_to_files) file->reserve(bytes + bytes / 16);
  Message model(*file);
  model.add_int64(model_field::ir_version, ask<int64_t>(ort->Graph_GetOnnxIRVersion, graph));
  Writer writer(refers_to_files);
  writer.write_graph({model, model_field::graph}, part);
  writer.write_opsets(model, graph);
  Source source(std::as_bytes(std::span(*file)), file);
  if (!refers_to_files) return source;
  return source.with_data_folder(std::filesystem::path(model_path(graph)).parent_path().string());
}

}  // namespace planish::provider
