#include "formats/epcontext.hpp"

#include <set>

#include "base/fail.hpp"
#include "base/release.hpp"
#include "formats/data_files.hpp"
#include "formats/names.hpp"
#include "formats/onnx/protos.hpp"
#include "formats/onnx/writer.hpp"
#include "ops/registry.hpp"
#include "planish/epcontext.hpp"

namespace planish::epcontext {
namespace {

using namespace onnx;

constexpr std::string_view kName = "EPContext";
// Old enough for every ONNX Runtime that knows the operator.
constexpr int64_t kIrVersion = 8;
constexpr int64_t kOpset = 17;

/// The attributes of a node, as views of the file.
struct ContextNode {
  explicit ContextNode(const NodeProto& node) {
    for (const AttributeProto& attribute : node.attributes) {
      const auto read_text = [&](std::string_view name, std::string_view& to) {
        if (attribute.name != name || attribute.value_field != attribute_field::s) return;
        to = bytes_of(attribute.message, attribute_field::s);
      };
      const auto read_flag = [&](std::string_view name, bool& to) {
        if (attribute.name != name) return;
        if (attribute.value_field != attribute_field::i) {
          fail(ErrorCode::invalid_node, "the attribute {} of an EPContext node must be an integer", name);
        }
        std::vector<int64_t> values;
        for (Fields parts(attribute.message); parts.next(attribute_field::i);) parts.append_integers(values);
        to = !values.empty() && values.back() != 0;
      };
      read_text("source", provider);
      read_text("ep_sdk_version", sdk_version);
      read_text("hardware_architecture", hardware);
      read_text("ep_cache_context", payload);
      read_flag("embed_mode", is_embedded);
      read_flag("main_context", is_main);
    }
  }

  std::string_view provider;
  std::string_view sdk_version;
  std::string_view hardware;
  std::string_view payload;
  bool is_embedded = true;
  bool is_main = true;
};

bool is_context(const NodeProto& node) {
  return node.op == kName && node.domain == kMicrosoftDomain;
}

/// Nothing as soon as it is seen to have more than `max_nodes`.
std::optional<GraphProto> main_graph(std::string_view file, size_t max_nodes) {
  GraphProto graph;
  for (Fields parts(file); parts.next(model_field::graph);) {
    size_t count = graph.nodes.size();
    for (Fields nodes(parts.bytes()); nodes.next(graph_field::node);) {
      if (++count > max_nodes) return std::nullopt;
    }
    graph.merge(parts.bytes());
  }
  return graph;
}

OpenSource open_engine(const OpenSource& source, std::string_view file, const ContextNode& node) {
  if (!node.is_main || node.payload.empty()) {
    fail(ErrorCode::invalid_model, "the EPContext node of {} holds no engine", source.name());
  }
  if (node.is_embedded) return source.part(node.payload.data() - file.data(), node.payload.size());
  const std::string path = find_data_file(source, normalise_location(node.payload));
  // A source may be a pipe or a folder, but only if the user names it.
  const File must_be_regular(path);
  return OpenSource(path);
}

template <class T>
Message attribute(std::string_view name, const T& value) {
  constexpr int64_t kInt = 2;
  constexpr int64_t kString = 3;
  return Message()
      .add(attribute_field::name, name)
      .add(std::is_integral_v<T> ? attribute_field::i : attribute_field::s, value)
      .add(attribute_field::type, std::is_integral_v<T> ? kInt : kString);
}

/// A name is defined once, so an output that repeats an input or another output gets a spare one, unread.
std::vector<std::string> result_names(const WrapperParts& parts) {
  UniqueNames names;
  std::set<std::string_view> defined;
  for (const ValueInfo& input : parts.inputs) {
    names.claim(input.name);
    defined.insert(input.name);
  }
  for (const ValueInfo& output : parts.outputs) names.claim(output.name);
  std::vector<std::string> results;
  for (const ValueInfo& output : parts.outputs) {
    results.push_back(defined.insert(output.name).second ? output.name : names.claim(output.name));
  }
  return results;
}

Message write_node(const WrapperParts& parts, const std::vector<std::string>& results) {
  Message node;
  for (const ValueInfo& input : parts.inputs) node.add(node_field::input, input.name);
  for (const std::string& name : results) node.add(node_field::output, name);
  const bool is_embedded = parts.file.empty();
  node.add(node_field::name, kName)
      .add(node_field::op_type, kName)
      .add(node_field::domain, kMicrosoftDomain)
      .add(node_field::attribute, attribute("source", parts.provider))
      .add(node_field::attribute, attribute("main_context", int64_t{1}))
      .add(node_field::attribute, attribute("embed_mode", int64_t{is_embedded ? 1 : 0}))
      .add(node_field::attribute,
           attribute("ep_cache_context", is_embedded ? parts.engine : Bytes::of(parts.file)));
  if (!parts.sdk_version.empty())
    node.add(node_field::attribute, attribute("ep_sdk_version", parts.sdk_version));
  return node;
}

}  // namespace

std::vector<EpContextInfo> list_nodes(std::string_view file) {
  std::vector<EpContextInfo> infos;
  const GraphProto graph = main_graph(file, SIZE_MAX).value_or(GraphProto());
  for (const NodeProto& node : graph.nodes) {
    if (!is_context(node)) continue;
    const ContextNode fields(node);
    infos.push_back({.provider = std::string(fields.provider),
                     .sdk_version = std::string(fields.sdk_version),
                     .hardware = std::string(fields.hardware),
                     .embedded_bytes = fields.is_embedded ? std::ssize(fields.payload) : 0,
                     .file = std::string(fields.is_embedded ? "" : fields.payload)});
  }
  return infos;
}

std::optional<Wrapper> open_wrapper(const OpenSource& source, std::string_view file) {
  if (source.format() != Format::onnx) return std::nullopt;
  try {
    const std::optional<GraphProto> graph = main_graph(file, 1);
    if (!graph || graph->nodes.empty() || !is_context(graph->nodes.front())) return std::nullopt;
    const NodeProto& node = graph->nodes.front();
    const ContextNode fields(node);
    if (fields.provider != kProviderName) return std::nullopt;
    Wrapper wrapper{open_engine(source, file, fields), {node.inputs.begin(), node.inputs.end()}, {}};
    if (wrapper.engine.format() != Format::engine) {
      fail(ErrorCode::damaged_engine, "the EPContext node of {} names {}, but holds no Planish engine",
           source.name(), kProviderName);
    }
    for (const ValueInfoProto& output : graph->outputs) wrapper.outputs.emplace_back(output.name);
    return wrapper;
  } catch (const Malformed&) {
    // The reader of models says what is wrong with it.
    return std::nullopt;
  }
}

void embed_engines(Graph& graph, DataFiles& files) {
  for (Node& node : graph.nodes) {
    if (!node.is(kOperator) || node.attrs.get_bool("embed_mode", true)) continue;
    if (node.attrs.get_bool("main_context", true)) {
      const Bytes engine = files.read_whole(normalise_location(node.attrs.get_string("ep_cache_context")));
      node.attrs.set({"ep_cache_context", engine.view});
    }
    node.attrs.set({"embed_mode", 1});
  }
}

Rope write_wrapper(const WrapperParts& parts) {
  const std::vector<std::string> results = result_names(parts);
  Message graph;
  graph.add(graph_field::node, write_node(parts, results)).add(graph_field::name, "engine");
  for (const auto& [name, fact] : parts.inputs) graph.add(graph_field::input, write_value_info(name, fact));
  for (size_t i = 0; i < results.size(); ++i) {
    const auto& [name, fact] = parts.outputs[i];
    graph.add(graph_field::output, write_value_info(name, fact));
    // ONNX Runtime cannot infer the type of anything that the node makes.
    if (results[i] != name) graph.add(graph_field::value_info, write_value_info(results[i], fact));
  }
  Message model;
  model.add(model_field::ir_version, kIrVersion)
      .add(model_field::producer_name, "planish")
      .add(model_field::producer_version, kVersion)
      .add(model_field::graph, graph)
      .add(model_field::opset_import, write_opset("", kOpset))
      .add(model_field::opset_import, write_opset(kMicrosoftDomain, 1));
  for (const auto& [key, value] : parts.metadata)
    model.add(model_field::metadata_props, write_entry(key, value));
  if (model.size() > kMaxFileBytes) {
    fail(ErrorCode::limit_exceeded,
         "an engine of {} bytes cannot be embedded, since an ONNX file is limited to 2 GiB",
         parts.engine.size());
  }
  return model;
}

}  // namespace planish::epcontext
