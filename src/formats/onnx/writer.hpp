#pragma once

#include "formats/model.hpp"
#include "formats/onnx/schema.hpp"
#include "formats/onnx/wire.hpp"

namespace planish::onnx {

/// A StringStringEntryProto, a ValueInfoProto and an OperatorSetIdProto.
Message write_entry(std::string_view key, std::string_view value);
Message write_value_info(std::string_view name, const Fact& fact);
Message write_opset(std::string_view domain, int64_t version);

/// Both share the model's weights.
struct WrittenModel {
  Rope model;
  /// Empty unless the model was too large for one file.
  Rope data;
};

/// If the file would have more than `max_bytes`, all but its smallest tensors go into a data file that it
/// calls `data_name`. A node whose opset is not the model's is marked in a way that only Planish reads: see
/// `unify_opsets`.
WrittenModel write_model(const Model& model, std::string_view data_name, uint64_t max_bytes = kMaxFileBytes);

}  // namespace planish::onnx
