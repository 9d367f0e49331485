#include "formats/onnx/types.hpp"

#include "base/dtype.hpp"
#include "formats/onnx/schema.hpp"

namespace planish::onnx {
namespace {

// The deepest that a fact goes: optional<sequence<map<key, tensor>>>.
constexpr int kMaxTypeNesting = 4;

/// Undefined for a type that is newer than we know.
DType read_dtype(std::string_view message, uint32_t number) {
  Fields fields(message);
  try {
    return fields.next(number) ? dtype_from_code(fields.integer()) : DType::undefined;
  } catch (const Error&) {
    return DType::undefined;
  }
}

Dim read_dim(std::string_view message) {
  Dim dim;
  for (Fields fields(message); fields.next();) {
    // Some exporters write -1 for a size that they do not know.
    if (fields.number() == shape_field::dim_value && fields.integer() >= 0) dim = fields.integer();
    if (fields.number() == shape_field::dim_param && !fields.bytes().empty()) {
      dim = Dim::symbol(std::string(fields.bytes()));
    }
  }
  return dim;
}

Fact read_tensor_type(std::string_view message) {
  Fact fact = Fact::tensor(read_dtype(message, type_field::elem_type));
  if (Fields fields(message); fields.next(type_field::shape)) {
    Dims& shape = fact.shape.emplace();
    for (Fields dims(fields.bytes()); dims.next(shape_field::dim);) shape.push_back(read_dim(dims.bytes()));
  }
  return fact;
}

Fact read_nested(std::string_view message, int depth) {
  Fact fact;
  for (Fields fields(message); depth < kMaxTypeNesting && fields.next();) {
    const auto inner = [&](uint32_t number) {
      return read_nested(bytes_of(fields.bytes(), number), depth + 1);
    };
    switch (fields.number()) {
      case type_field::tensor:
      case type_field::sparse_tensor:
        return read_tensor_type(fields.bytes());
      case type_field::optional:
        fact = inner(type_field::elem_type);
        fact.optional = true;
        return fact;
      case type_field::sequence:
        fact = inner(type_field::elem_type);
        if (fact.optional || (fact.kind != Fact::Kind::tensor && fact.kind != Fact::Kind::map)) fact = {};
        fact.kind = fact.kind == Fact::Kind::map ? Fact::Kind::map_sequence : Fact::Kind::sequence;
        return fact;
      case type_field::map:
        fact.kind = Fact::Kind::map;
        fact.key_dtype = read_dtype(fields.bytes(), type_field::key_type);
        if (const Fact value = inner(type_field::value_type); value.is_tensor()) fact.dtype = value.dtype;
        return fact;
      default:
        break;
    }
  }
  return fact;
}

Message write_tensor_type(DType dtype, const std::optional<Dims>& dims) {
  Message tensor;
  tensor.add(type_field::elem_type, static_cast<int64_t>(dtype));
  if (dims) {
    Message shape;
    for (const Dim& dim : *dims) {
      Message entry;
      if (dim.is_constant()) entry.add(shape_field::dim_value, dim.value());
      if (const auto symbol = dim.symbol_name()) entry.add(shape_field::dim_param, *symbol);
      shape.add(shape_field::dim, entry);
    }
    tensor.add(type_field::shape, shape);
  }
  return Message().add(type_field::tensor, tensor);
}

Message wrap(uint32_t container, const Message& item) {
  return Message().add(container, Message().add(type_field::elem_type, item));
}

}  // namespace

Fact read_type(std::string_view message) {
  return read_nested(message, 0);
}

Message write_type(const Fact& fact) {
  if (fact.kind == Fact::Kind::unknown || fact.dtype == DType::undefined) return {};
  Message type = write_tensor_type(fact.dtype, fact.shape);
  if (fact.kind == Fact::Kind::map || fact.kind == Fact::Kind::map_sequence) {
    Message map;
    map.add(type_field::key_type, static_cast<int64_t>(fact.key_dtype)).add(type_field::value_type, type);
    type = Message().add(type_field::map, map);
  }
  if (fact.kind == Fact::Kind::sequence || fact.kind == Fact::Kind::map_sequence)
    type = wrap(type_field::sequence, type);
  return fact.optional ? wrap(type_field::optional, type) : type;
}

}  // namespace planish::onnx
