// The numbers of the fields of onnx.proto that Planish reads or writes.
#pragma once

#include <cstdint>
#include <string_view>

namespace planish::onnx {

inline constexpr int64_t kLatestIrVersion = 14;

/// Before this version, every initializer had to be listed as an input, and none could be overridden.
inline constexpr int64_t kFirstIrWithDefaults = 4;

/// Protobuf's own limit. Larger models keep their weights in data files.
inline constexpr uint64_t kMaxFileBytes = INT32_MAX;

/// The key, in a node's metadata, of an opset that is not the model's. ONNX has no way to say so, and a
/// composed network needs one to be stored exactly in an engine.
inline constexpr std::string_view kNodeOpsetKey = "planish.opset";

namespace model_field {
enum : uint8_t {
  ir_version = 1,
  producer_name = 2,
  producer_version = 3,
  domain = 4,
  model_version = 5,
  doc_string = 6,
  graph = 7,
  opset_import = 8,
  metadata_props = 14,
  functions = 25,
};
}

namespace opset_field {
enum : uint8_t { domain = 1, version = 2 };
}

namespace entry_field {
enum : uint8_t { key = 1, value = 2 };
}

namespace graph_field {
enum : uint8_t {
  node = 1,
  name = 2,
  initializer = 5,
  doc_string = 10,
  input = 11,
  output = 12,
  value_info = 13,
  sparse_initializer = 15,
};
}

namespace function_field {
enum : uint8_t {
  name = 1,
  input = 4,
  output = 5,
  node = 7,
  opset_import = 9,
  domain = 10,
  attribute_proto = 11,
  overload = 13,
};
}

namespace node_field {
enum : uint8_t {
  input = 1,
  output = 2,
  name = 3,
  op_type = 4,
  attribute = 5,
  domain = 7,
  overload = 8,
  metadata_props = 9,
};
}

namespace attribute_field {
enum : uint8_t {
  name = 1,
  f = 2,
  i = 3,
  s = 4,
  t = 5,
  g = 6,
  floats = 7,
  ints = 8,
  strings = 9,
  tensors = 10,
  graphs = 11,
  tp = 14,
  type_protos = 15,
  type = 20,
  ref_attr_name = 21,
  sparse_tensor = 22,
  sparse_tensors = 23,
};

/// The field that holds an attribute's value, indexed by its `AttributeType`.
inline constexpr uint8_t kByType[] = {
    0, f, i, s, t, g, floats, ints, strings, tensors, graphs, sparse_tensor, sparse_tensors, tp, type_protos};
}  // namespace attribute_field

namespace tensor_field {
enum : uint8_t {
  dims = 1,
  data_type = 2,
  float_data = 4,
  int32_data = 5,
  string_data = 6,
  int64_data = 7,
  name = 8,
  raw_data = 9,
  double_data = 10,
  uint64_data = 11,
  external_data = 13,
  data_location = 14,
};
}

namespace sparse_field {
enum : uint8_t { values = 1, indices = 2, dims = 3 };
}

namespace value_info_field {
enum : uint8_t { name = 1, type = 2 };
}

namespace type_field {
enum : uint8_t { tensor = 1, sequence = 4, map = 5, sparse_tensor = 8, optional = 9 };
// Inside those: the element type of any but a map; a tensor's shape; a map's two types.
enum : uint8_t { elem_type = 1, shape = 2, key_type = 1, value_type = 2 };
}  // namespace type_field

namespace shape_field {
enum : uint8_t { dim = 1 };
// Inside a dimension.
enum : uint8_t { dim_value = 1, dim_param = 2 };
}  // namespace shape_field

}  // namespace planish::onnx
