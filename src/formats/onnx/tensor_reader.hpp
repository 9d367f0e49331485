#pragma once

#include <set>
#include <unordered_map>

#include "formats/data_files.hpp"
#include "planish/tensor.hpp"

namespace planish::onnx {

struct NamedTensor {
  std::string_view name;
  Tensor tensor;
};

struct WeightTotals {
  int64_t elements = 0;
  int64_t bytes = 0;
  std::set<std::string> data_files{};
};

/// Reads the tensors of one file, leaving their data where it lies if it can.
class TensorReader {
 public:
  /// Without `data_files`, tensors get their type and shape but no data.
  TensorReader(Bytes file, DataFiles* data_files);

  /// These take a TensorProto and a SparseTensorProto inside the file.
  const NamedTensor& dense(std::string_view message);
  const NamedTensor& sparse(std::string_view message);

  bool reads_data() const { return data_files_ != nullptr; }
  const WeightTotals& totals() const { return totals_; }

 private:
  struct Header;

  Tensor read_data(const Header& header, std::string_view message);
  Bytes read_external(const Header& header, uint64_t size);
  void list_external_ranges();
  Tensor read_typed(const Header& header, std::string_view message) const;

  Bytes file_;
  DataFiles* data_files_;
  /// By position in the file, so that every call of a function shares its constants.
  std::unordered_map<const char*, NamedTensor> known_;
  /// By data file, all that the model refers to. Filled when the first external tensor is met.
  std::map<std::string, std::vector<ByteRange>> external_ranges_;
  uint64_t densified_bytes_ = 0;
  WeightTotals totals_;
};

}  // namespace planish::onnx
