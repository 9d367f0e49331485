// ONNX's messages split into their fields, as views of the file. Types, tensors and the values of attributes
// stay encoded until they are needed.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace planish::onnx {

using Views = std::vector<std::string_view>;
using Opsets = std::map<std::string, int64_t>;

/// Adds an OperatorSetIdProto. Of two for one domain the higher counts.
void add_opset(std::string_view message, Opsets& opsets);

struct AttributeProto {
  explicit AttributeProto(std::string_view bytes);

  std::string_view message;
  std::string_view name;
  /// In a function, the attribute of the call that gives the value.
  std::string_view reference;
  /// The `attribute_field` that holds the value; 0 if there is none.
  uint32_t value_field = 0;
};

struct NodeProto {
  explicit NodeProto(std::string_view message);

  std::string_view name;
  std::string_view domain;  ///< Empty for ai.onnx.
  std::string_view op;
  std::string_view overload;
  /// 0 unless given under `kNodeOpsetKey`.
  int64_t opset = 0;
  Views inputs;
  Views outputs;
  std::vector<AttributeProto> attributes;
};

struct ValueInfoProto {
  std::string_view name;
  std::string_view type;
};

struct GraphProto {
  /// A message that comes in several parts is the sum of them.
  void merge(std::string_view message);

  std::string_view name;
  std::string_view doc_string;
  std::vector<NodeProto> nodes;
  Views initializers;
  Views sparse_initializers;
  std::vector<ValueInfoProto> inputs;
  std::vector<ValueInfoProto> outputs;
  std::vector<ValueInfoProto> value_infos;
};

struct FunctionProto {
  explicit FunctionProto(std::string_view message);

  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  Views inputs;
  Views outputs;
  std::vector<AttributeProto> defaults;
  std::vector<NodeProto> nodes;
  Opsets opsets;
};

}  // namespace planish::onnx
