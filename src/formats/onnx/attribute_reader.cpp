#include "formats/onnx/attribute_reader.hpp"

#include <cstring>

#include "base/fail.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/types.hpp"

namespace planish::onnx {
namespace {

namespace field = attribute_field;
using Kind = Attribute::Kind;

Kind kind_of(const AttributeProto& proto) {
  switch (proto.value_field) {
    case field::i:
    case field::ints:
      return Kind::integer;
    case field::f:
    case field::floats:
      return Kind::real;
    case field::s:
    case field::strings:
      return Kind::string;
    case field::t:
    case field::tensors:
    case field::sparse_tensor:
    case field::sparse_tensors:
      return Kind::tensor;
    case field::tp:
      return Kind::type;
    case field::graphs:
    case field::type_protos:
      fail(ErrorCode::unsupported_operator,
           "the attribute {} is a list of graphs or types, which no operator takes", proto.name);
    default:
      fail(ErrorCode::invalid_node, "the attribute {} has no value of a known type", proto.name);
  }
}

void append_floats(std::string_view bytes, std::vector<float>& to) {
  const size_t before = to.size();
  to.resize(before + bytes.size() / sizeof(float));
  if (!bytes.empty()) std::memcpy(&to[before], bytes.data(), bytes.size());
}

/// A field that is not a list counts as zero if it is absent, and as its last value if it is repeated.
template <class T>
void keep_last(std::vector<T>& values) {
  if (values.size() > 1) values.front() = std::move(values.back());
  values.resize(1);
}

}  // namespace

Attribute read_attribute(const AttributeProto& proto, TensorReader& tensors) {
  const uint32_t number = proto.value_field;
  const bool is_sparse = number == field::sparse_tensor || number == field::sparse_tensors;
  Attribute attribute;
  const Kind kind = attribute.kind = kind_of(proto);
  attribute.is_list =
      (number >= field::floats && number <= field::tensors) || number == field::sparse_tensors;
  if (kind == Kind::type) attribute.type = std::make_shared<Fact>(read_type(bytes_of(proto.message, number)));
  for (Fields fields(proto.message); fields.next(number);) {
    if (kind == Kind::integer) fields.append_integers(attribute.ints);
    if (kind == Kind::real) append_floats(fields.fixed(sizeof(float)), attribute.floats);
    // A string can be a whole compiled engine, and so is left out whenever weights are.
    if (kind == Kind::string)
      attribute.strings.emplace_back(fields.bytes().substr(0, tensors.reads_data() ? SIZE_MAX : 0));
    if (kind == Kind::tensor) {
      attribute.tensors.push_back(
          (is_sparse ? tensors.sparse(fields.bytes()) : tensors.dense(fields.bytes())).tensor);
    }
  }
  if (attribute.is_list) return attribute;
  if (kind == Kind::integer) keep_last(attribute.ints);
  if (kind == Kind::real) keep_last(attribute.floats);
  if (kind == Kind::string) keep_last(attribute.strings);
  require(kind != Kind::tensor || attribute.tensors.size() == 1, "the attribute {} must be one tensor",
          proto.name);
  return attribute;
}

}  // namespace planish::onnx
