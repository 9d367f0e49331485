#include "formats/onnx/writer.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/memory.hpp"
#include "formats/names.hpp"
#include "formats/onnx/packing.hpp"
#include "formats/onnx/types.hpp"

namespace planish::onnx {
namespace {

// Shape inference in other tools reads small tensors only if they are in the model's own file.
constexpr size_t kMinExternalBytes = 1024;
// ONNX asks for offsets that can be mapped.
constexpr size_t kDataAlignment = 4096;

using Names = std::vector<std::string>;

uint32_t value_field(const Attribute& attribute) {
  namespace field = attribute_field;
  // Indexed by kind, then by whether it is a list.
  constexpr uint32_t kFields[][2] = {{field::i, field::ints},    {field::f, field::floats},
                                     {field::s, field::strings}, {field::t, field::tensors},
                                     {field::g, field::g},       {field::tp, field::tp}};
  return kFields[static_cast<size_t>(attribute.kind)][attribute.is_list ? 1 : 0];
}

class Writer {
 public:
  /// Without a name for the data file, all weights are in the model.
  Writer(const Model& model, std::string_view data_name)
      : model_(model), opsets_(model.opsets), data_name_(data_name) {}

  WrittenModel write() {
    Message message;
    message.add(model_field::ir_version, std::max(model_.ir_version, kFirstIrWithDefaults))
        .add(model_field::producer_name, model_.producer_name)
        .add(model_field::producer_version, model_.producer_version)
        .add(model_field::domain, model_.domain)
        .add(model_field::model_version, model_.model_version)
        .add(model_field::doc_string, model_.doc_string)
        .add(model_field::graph, write_graph(model_.graph, {}));
    for (const auto& [domain, version] : opsets_) {
      message.add(model_field::opset_import, write_opset(domain, version));
    }
    for (const auto& [key, value] : model_.metadata)
      message.add(model_field::metadata_props, write_entry(key, value));
    return {std::move(message), std::move(data_)};
  }

 private:
  /// ONNX lets no name hide another, and some readers want them unique across subgraphs too. The main graph
  /// is named first, and so keeps its names.
  Names name_values(const Graph& graph, std::span<const std::string> captures) {
    Names names(graph.values.size());
    const size_t own_inputs = graph.inputs.size() - captures.size();
    for (size_t i = 0; i < captures.size(); ++i) names[graph.inputs[own_inputs + i]] = captures[i];
    for (size_t id = 0; id < names.size(); ++id) {
      if (names[id].empty() && !graph.values[id].name.empty())
        names[id] = value_names_.claim(graph.values[id].name);
    }
    for (std::string& name : names) {
      if (name.empty()) name = value_names_.claim("value");
    }
    return names;
  }

  Message write_graph(const Graph& graph, std::span<const std::string> captures) {
    const Names names = name_values(graph, captures);
    enum class Role : uint8_t { constant, input, inner, output };
    std::vector<Role> roles(graph.values.size(), Role::constant);
    Message message;
    message.add(graph_field::name, graph.name.empty() ? "graph" : graph.name);
    for (size_t i = 0; i < graph.inputs.size(); ++i) {
      const ValueId id = graph.inputs[i];
      roles[id] = Role::input;
      if (i + captures.size() < graph.inputs.size())
        message.add(graph_field::input, write_value_info(names[id], graph.fact(id)));
    }
    if (&graph == &model_.graph) {
      for (const auto& [name, fact] : model_.overridable)
        message.add(graph_field::input, write_value_info(name, fact));
    }
    for (const Node& node : graph.nodes) {
      message.add(graph_field::node, write_node(node, names));
      for (const ValueId id : node.outputs) {
        if (id != kNoValue) roles[id] = Role::inner;
      }
    }
    for (const ValueId id : graph.outputs) {
      std::string name = names[id];
      // ONNX Runtime wants a subgraph to compute each of its outputs, and never hand back an outer value.
      if (&graph != &model_.graph && roles[id] != Role::inner) {
        name = value_names_.claim(name);
        opsets_.try_emplace("", 1);
        message.add(graph_field::node, Message()
                                           .add(node_field::input, names[id])
                                           .add(node_field::output, name)
                                           .add(node_field::op_type, "Identity"));
      }
      if (roles[id] == Role::inner) roles[id] = Role::output;
      message.add(graph_field::output, write_value_info(name, graph.fact(id)));
    }
    for (ValueId id = 0; id < names.size(); ++id) {
      const Fact& fact = graph.fact(id);
      if (roles[id] == Role::constant && fact.constant) {
        message.add(graph_field::initializer, write_tensor(fact.constant).add(tensor_field::name, names[id]));
      } else if (roles[id] == Role::inner && fact.dtype != DType::undefined) {
        message.add(graph_field::value_info, write_value_info(names[id], fact));
      }
    }
    return message;
  }

  Message write_node(const Node& node, const Names& names) {
    const auto name_of = [&](ValueId id) {
      return id == kNoValue ? std::string_view() : std::string_view(names[id]);
    };
    Message message;
    Names captures;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (i < node.own_inputs().size()) {
        message.add(node_field::input, name_of(node.inputs[i]));
      } else {
        captures.emplace_back(name_of(node.inputs[i]));
      }
    }
    for (const ValueId id : node.outputs) message.add(node_field::output, name_of(id));
    if (node.origin && !node.origin->name.empty())
      message.add(node_field::name, node_names_.claim(node.origin->name));
    message.add(node_field::op_type, node.op);
    for (const Attribute& attribute : node.attrs)
      message.add(node_field::attribute, write_attribute(attribute, captures));
    if (!node.domain.empty()) message.add(node_field::domain, node.domain);
    if (opsets_.try_emplace(node.domain, node.opset).first->second != node.opset) {
      message.add(node_field::metadata_props, write_entry(kNodeOpsetKey, std::to_string(node.opset)));
    }
    return message;
  }

  Message write_attribute(const Attribute& attribute, const Names& captures) {
    using attribute_field::kByType;
    const uint32_t number = value_field(attribute);
    Message message;
    message.add(attribute_field::name, attribute.name);
    for (const int64_t value : attribute.ints) message.add(number, value);
    for (const float value : attribute.floats) message.add_float(number, value);
    for (const std::string& value : attribute.strings) message.add(number, value);
    for (const Tensor& value : attribute.tensors) message.add(number, write_tensor(value));
    if (attribute.graph) message.add(number, write_graph(*attribute.graph, captures));
    if (attribute.type) message.add(number, write_type(*attribute.type));
    message.add(attribute_field::type, std::ranges::find(kByType, number) - std::begin(kByType));
    return message;
  }

  Message write_tensor(const Tensor& tensor) {
    Message message;
    for (const int64_t dim : tensor.shape()) message.add(tensor_field::dims, dim);
    message.add(tensor_field::data_type, static_cast<int64_t>(tensor.dtype()));
    if (tensor.dtype() == DType::string) {
      for (const std::string& value : tensor.values<std::string>())
        message.add(tensor_field::string_data, value);
      return message;
    }
    const Bytes bytes = pack(tensor);
    if (data_name_.empty() || bytes.size() < kMinExternalBytes)
      return message.add(tensor_field::raw_data, bytes);
    data_.pad(kDataAlignment);
    message.add(tensor_field::external_data, write_entry("location", data_name_))
        .add(tensor_field::external_data, write_entry("offset", std::to_string(data_.size())))
        .add(tensor_field::external_data, write_entry("length", std::to_string(bytes.size())))
        .add(tensor_field::data_location, 1);
    data_.append(bytes);
    return message;
  }

  const Model& model_;
  std::map<std::string, int64_t> opsets_;
  std::string_view data_name_;
  Rope data_;
  UniqueNames value_names_;
  UniqueNames node_names_;
};

}  // namespace

Message write_entry(std::string_view key, std::string_view value) {
  return Message().add(entry_field::key, key).add(entry_field::value, value);
}

Message write_value_info(std::string_view name, const Fact& fact) {
  Message message;
  message.add(value_info_field::name, name);
  if (const Message type = write_type(fact); type.size() > 0) message.add(value_info_field::type, type);
  return message;
}

Message write_opset(std::string_view domain, int64_t version) {
  return Message().add(opset_field::domain, domain).add(opset_field::version, version);
}

WrittenModel write_model(const Model& model, std::string_view data_name, uint64_t max_bytes) {
  WrittenModel written = Writer(model, "").write();
  if (written.model.size() > max_bytes) written = Writer(model, data_name).write();
  if (written.model.size() > max_bytes) {
    fail(ErrorCode::limit_exceeded, "the graph takes {} bytes even without its weights; ONNX allows 2 GiB",
         written.model.size());
  }
  return written;
}

}  // namespace planish::onnx
