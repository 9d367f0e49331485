// What the rest of the public surface needs of a network.
#pragma once

#include "formats/model.hpp"
#include "formats/source.hpp"
#include "planish/network.hpp"

namespace planish {

/// The name of the only blob of a network that was read from NNEF.
inline constexpr const char* kNnefBlob = "./model.nnef";

/// The name of the data file of a network that is written with one.
inline constexpr const char* kDataBlob = "model.onnx.data";

struct Network::Impl {
  Model model;
  /// The model's file and then its data files; empty if the network was changed after it was read.
  std::vector<Blob> blobs;
  std::vector<TensorInfo> inputs;
  std::vector<TensorInfo> outputs;
  std::vector<TensorInfo> overridable_inputs;
};

Network make_network(Model model, std::vector<Blob> blobs = {});

/// The model's file and then its data files: those that were read, or freshly written ONNX.
std::vector<Blob> source_blobs(const Network& network);

/// The inverse of `source_blobs`.
Network network_from_blobs(std::vector<Blob> blobs);

/// What `inspect` says of the first source blob.
ModelInfo inspect_blob(const Blob& blob);

/// A dimension that is an expression becomes the symbol that spells it: "2*n+1".
TensorInfo describe(std::string name, const Fact& fact);
std::vector<TensorInfo> describe(const Graph& graph, const Ids& ids);

std::vector<TensorInfo> describe_overridable(const Model& model);

/// The inverse of `describe`.
Fact fact_of(const TensorInfo& info);

/// Gives symbolic dimensions their sizes. Throws `invalid_option` for a negative size, or for a name that
/// neither list has.
void fix_dims(const std::map<std::string, int64_t>& dims, std::vector<TensorInfo>& inputs,
              std::vector<TensorInfo>& outputs);

/// The same for one list, with no complaint of names that it lacks.
std::vector<TensorInfo> with_dims(std::vector<TensorInfo> infos, const std::map<std::string, int64_t>& dims);

/// What `parse` and `inspect` do with an engine file; they are defined beside the code that loads one.
Network parse_engine(const OpenSource& source);
ModelInfo inspect_engine(const OpenSource& source);

}  // namespace planish
