#include "formats/onnx/protos.hpp"

#include <algorithm>
#include <charconv>

#include "base/fail.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/wire.hpp"

namespace planish::onnx {
namespace {

// A node can be two bytes in a file, and takes a kilobyte or two in a build.
constexpr size_t kMaxNodes = 1'000'000;

void add_node(std::string_view message, std::vector<NodeProto>& nodes) {
  if (nodes.size() == kMaxNodes) fail(ErrorCode::limit_exceeded, "a graph has more than {} nodes", kMaxNodes);
  nodes.emplace_back(message);
}

std::string_view canonical_domain(std::string_view domain) {
  return domain == "ai.onnx" ? "" : domain;
}

ValueInfoProto value_info(std::string_view message) {
  return {bytes_of(message, value_info_field::name), bytes_of(message, value_info_field::type)};
}

}  // namespace

void add_opset(std::string_view message, Opsets& opsets) {
  int64_t& version = opsets[std::string(canonical_domain(bytes_of(message, opset_field::domain)))];
  for (Fields fields(message); fields.next(opset_field::version);)
    version = std::max(version, fields.integer());
}

AttributeProto::AttributeProto(std::string_view bytes) : message(bytes) {
  using attribute_field::kByType;
  int64_t type = 0;
  for (Fields fields(message); fields.next();) {
    const uint32_t number = fields.number();
    if (number == attribute_field::name) name = fields.bytes();
    if (number == attribute_field::ref_attr_name) reference = fields.bytes();
    if (number == attribute_field::type) type = fields.integer();
    // The oldest files give no type, and the field that is present decides.
    if (number != value_field && std::ranges::find(kByType, number) != std::end(kByType))
      value_field = number;
  }
  if (type != 0) value_field = type > 0 && type < std::ssize(kByType) ? kByType[type] : 0;
}

NodeProto::NodeProto(std::string_view message) {
  for (Fields fields(message); fields.next();) {
    const uint32_t number = fields.number();
    if (number == node_field::input) inputs.push_back(fields.bytes());
    if (number == node_field::output) outputs.push_back(fields.bytes());
    if (number == node_field::name) name = fields.bytes();
    if (number == node_field::op_type) op = fields.bytes();
    if (number == node_field::attribute) attributes.emplace_back(fields.bytes());
    if (number == node_field::domain) domain = canonical_domain(fields.bytes());
    if (number == node_field::overload) overload = fields.bytes();
    if (number == node_field::metadata_props && bytes_of(fields.bytes(), entry_field::key) == kNodeOpsetKey) {
      const std::string_view digits = bytes_of(fields.bytes(), entry_field::value);
      std::from_chars(digits.data(), digits.data() + digits.size(), opset);
    }
  }
}

void GraphProto::merge(std::string_view message) {
  for (Fields fields(message); fields.next();) {
    const uint32_t number = fields.number();
    if (number == graph_field::node) add_node(fields.bytes(), nodes);
    if (number == graph_field::name) name = fields.bytes();
    if (number == graph_field::doc_string) doc_string = fields.bytes();
    if (number == graph_field::initializer) initializers.push_back(fields.bytes());
    if (number == graph_field::sparse_initializer) sparse_initializers.push_back(fields.bytes());
    if (number == graph_field::input) inputs.push_back(value_info(fields.bytes()));
    if (number == graph_field::output) outputs.push_back(value_info(fields.bytes()));
    if (number == graph_field::value_info) value_infos.push_back(value_info(fields.bytes()));
  }
}

FunctionProto::FunctionProto(std::string_view message) {
  for (Fields fields(message); fields.next();) {
    const uint32_t number = fields.number();
    if (number == function_field::name) name = fields.bytes();
    if (number == function_field::domain) domain = canonical_domain(fields.bytes());
    if (number == function_field::overload) overload = fields.bytes();
    if (number == function_field::input) inputs.push_back(fields.bytes());
    if (number == function_field::output) outputs.push_back(fields.bytes());
    if (number == function_field::attribute_proto) defaults.emplace_back(fields.bytes());
    if (number == function_field::node) add_node(fields.bytes(), nodes);
    if (number == function_field::opset_import) add_opset(fields.bytes(), opsets);
  }
}

}  // namespace planish::onnx
