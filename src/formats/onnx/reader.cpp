#include "formats/onnx/reader.hpp"

#include <unordered_set>

#include "base/log.hpp"
#include "formats/onnx/graph_reader.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/types.hpp"
#include "formats/onnx/wire.hpp"
#include "ops/registry.hpp"

namespace planish::onnx {
namespace {

// Before this version there were no opset imports, and only one opset.
constexpr int64_t kFirstIrWithOpsets = 3;

[[noreturn]] void fail_truncated(std::string_view name, std::string_view file) {
  fail(ErrorCode::truncated_file, "{} is cut short at {} bytes; download or copy it again", name,
       file.size());
}

/// A cut shows in the outermost message, whose last field then runs past the end, or which lacks the fields
/// that writers put last. Anything wrong further in is damage of another kind.
void check_outline(std::string_view name, std::string_view file) {
  int64_t ir_version = 0;
  bool has_graph = false;
  bool has_opsets = false;
  bool is_cut_short = false;
  bool is_garbled = false;
  try {
    for (Fields fields(file); fields.next();) {
      if (fields.number() == model_field::ir_version) ir_version = fields.integer();
      // Other protobuf files, such as a saved tensor, have a number here.
      if (fields.number() == model_field::producer_name) fields.bytes();
      has_graph = has_graph || fields.number() == model_field::graph;
      has_opsets = has_opsets || fields.number() == model_field::opset_import;
    }
  } catch (const Malformed& problem) {
    is_cut_short = problem.is_cut_short;
    is_garbled = !problem.is_cut_short;
  }
  const bool starts_as_usual = file.starts_with(model_field::ir_version << 3);
  if (!has_graph && (is_garbled || !starts_as_usual)) {
    fail(ErrorCode::unknown_format, "{} is neither an ONNX model nor a Planish engine", name);
  }
  if (is_garbled) throw Malformed{};
  if (is_cut_short || (!has_graph && !has_opsets)) fail_truncated(name, file);
  if (!has_graph) fail(ErrorCode::invalid_model, "{} has no graph", name);
  if (!has_opsets && ir_version >= kFirstIrWithOpsets) {
    fail(ErrorCode::truncated_file,
         "{} ends without importing any opset: it is cut short, or was written "
         "wrongly; download or export it again",
         name);
  }
}

void warn_of_newer(std::string_view name, const Model& model) {
  const auto check = [&](std::string_view what, int64_t version, int64_t latest) {
    if (version <= latest) return;
    log_message(Severity::warning,
                "{} has {} {}, and the newest that this release knows is {}; reading it as that", name, what,
                version, latest);
  };
  check("IR version", model.ir_version, kLatestIrVersion);
  for (const auto& [domain, version] : model.opsets) {
    if (domain.empty()) check("opset", version, kLatestOpset);
    if (domain == kMlDomain) check("ai.onnx.ml opset", version, kLatestMlOpset);
  }
}

/// The inputs of the file that `read_graph` has made constants of.
std::vector<ValueInfo> overridable_inputs(const GraphProto& proto, const Graph& graph) {
  std::unordered_set<std::string_view> seen;
  for (const ValueId id : graph.inputs) seen.insert(graph.values[id].name);
  std::vector<ValueInfo> declared;
  for (const ValueInfoProto& input : proto.inputs) {
    if (seen.insert(input.name).second) declared.push_back({std::string(input.name), read_type(input.type)});
  }
  return declared;
}

Model read_fields(std::string_view file, TensorReader& tensors) {
  Model model;
  GraphProto graph;
  std::vector<FunctionProto> functions;
  for (Fields fields(file); fields.next();) {
    const uint32_t number = fields.number();
    if (number == model_field::ir_version) model.ir_version = fields.integer();
    if (number == model_field::producer_name) model.producer_name = fields.bytes();
    if (number == model_field::producer_version) model.producer_version = fields.bytes();
    if (number == model_field::domain) model.domain = fields.bytes();
    if (number == model_field::model_version) model.model_version = fields.integer();
    if (number == model_field::doc_string) model.doc_string = fields.bytes();
    if (number == model_field::graph) graph.merge(fields.bytes());
    if (number == model_field::opset_import) add_opset(fields.bytes(), model.opsets);
    if (number == model_field::functions) functions.emplace_back(fields.bytes());
    if (number == model_field::metadata_props) {
      const std::string key(bytes_of(fields.bytes(), entry_field::key));
      model.metadata[key] = bytes_of(fields.bytes(), entry_field::value);
    }
  }
  if (model.opsets.empty()) model.opsets[""] = 1;
  model.graph = read_graph(graph, model.opsets, functions, tensors);
  model.graph_doc_string = graph.doc_string;
  if (model.ir_version >= kFirstIrWithDefaults) model.overridable = overridable_inputs(graph, model.graph);
  return model;
}

}  // namespace

void check_file_size(std::string_view name, uint64_t size) {
  if (size <= kMaxFileBytes) return;
  fail(ErrorCode::limit_exceeded,
       "{} has {} bytes, and an ONNX file is limited to 2 GiB; save the model with external data", name,
       size);
}

Model read_model(std::string_view name, std::string_view file, TensorReader& tensors) {
  check_file_size(name, file.size());
  try {
    check_outline(name, file);
    Model model = read_fields(file, tensors);
    warn_of_newer(name, model);
    return model;
  } catch (const Malformed&) {
    fail(ErrorCode::invalid_model, "{} is damaged: part of it is not valid ONNX; download or export it again",
         name);
  }
}

}  // namespace planish::onnx
