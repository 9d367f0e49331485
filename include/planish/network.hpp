#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "planish/dtype.hpp"
#include "planish/source.hpp"

namespace planish {

/// One axis of an input or output: a number, a symbol such as "batch", or neither (unknown).
struct Dimension {
  int64_t size = -1;     ///< -1 unless fixed.
  std::string symbol{};  ///< Empty unless symbolic.

  bool is_fixed() const { return size >= 0; }
  bool operator==(const Dimension&) const = default;
};

/// An input or output of a network or an engine.
struct TensorInfo {
  enum class Kind : uint8_t { unknown, tensor, sequence, map, map_sequence };

  std::string name{};
  Kind kind = Kind::unknown;
  /// Whether it may be none.
  bool optional = false;
  /// Of the tensor, of a sequence's tensors, or of a map's values.
  DType dtype = DType::undefined;
  /// Of a map's keys.
  DType key_dtype = DType::undefined;
  /// Empty for a scalar, and absent where the rank is unknown. For a sequence, what its tensors share.
  std::optional<std::vector<Dimension>> shape{};

  bool operator==(const TensorInfo&) const = default;
};

/// The enumerator's name: "tensor".
std::string_view to_string(TensorInfo::Kind kind);

/// The type, without the name: "float32[batch,3,?]", "int64[]" (a scalar), "float32" (unknown rank),
/// "sequence<map<int64,float32>>".
std::string to_string(const TensorInfo& info);

/// An EPContext node: an engine that was compiled for one of ONNX Runtime's execution providers.
struct EpContextInfo {
  /// The provider that can run it; the node's `source`.
  std::string provider{};
  std::string sdk_version{};
  std::string hardware{};
  /// The engine's size if it is inside the model; or else its file, as the model names it.
  int64_t embedded_bytes = 0;
  std::string file{};
};

/// What a file says about itself.
struct ModelInfo {
  Format format = Format::onnx;
  int64_t ir_version = 0;
  /// The version of each domain; the default one is "".
  std::map<std::string, int64_t> opsets{};
  std::string producer_name{};
  std::string producer_version{};
  std::map<std::string, std::string> metadata{};
  /// Without those that have a default, which are in `overridable_inputs`.
  std::vector<TensorInfo> inputs{};
  std::vector<TensorInfo> outputs{};
  /// How many nodes there are of "Conv" or "com.microsoft::Gelu", in subgraphs and inlined functions too.
  std::map<std::string, int64_t> operators{};
  /// The elements of all constant tensors, and the bytes that they take in a file.
  int64_t parameter_count = 0;
  int64_t weight_bytes = 0;
  /// Of the file itself, without external data.
  int64_t file_bytes = 0;
  /// The external data files, as the model names them.
  std::vector<std::string> data_files{};
  /// Those of the main graph. With any, the format is `epcontext`.
  std::vector<EpContextInfo> ep_contexts{};
  /// See `Engine::overridable_inputs`.
  std::vector<TensorInfo> overridable_inputs{};
  /// What its author wrote about the model, and about its main graph.
  std::string domain{};
  int64_t model_version = 0;
  std::string description{};
  std::string graph_name{};
  std::string graph_description{};

  /// As ONNX spells it: "0.0.8".
  std::string ir_version_string() const;
};

struct InspectOptions {
  /// Sizes for symbolic dimensions. A name that the model lacks is an error that lists the real ones.
  std::map<std::string, int64_t> dims{};
};

/// Describes a model or an engine without building it, reading its weights or opening its data files.
ModelInfo inspect(const Source& source, const InspectOptions& options = {});

/// One node of a network's main graph.
struct NodeInfo {
  std::string name{};
  std::string op{};  ///< "Conv", or "com.microsoft::Gelu" outside the default domain.
  int64_t opset = 0;
  /// Names of values; an empty one is left out.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  /// The node as the printer shows it, attributes and all.
  std::string text{};
};

/// A model as its file has it, with nodes sorted and functions inlined. It owns all that it needs and never
/// changes; copies are cheap, and any thread may use one.
class Network {
 public:
  struct Impl;
  explicit Network(std::shared_ptr<const Impl> impl);

  const std::vector<TensorInfo>& inputs() const;
  /// See `Engine::overridable_inputs`.
  const std::vector<TensorInfo>& overridable_inputs() const;
  const std::vector<TensorInfo>& outputs() const;
  const std::map<std::string, std::string>& metadata() const;
  /// Each after those that it reads.
  std::vector<NodeInfo> nodes() const;

  /// The part that computes these values, which may be inner ones. Inputs that it does not read are dropped.
  Network select_outputs(const std::vector<std::string>& names) const;

  /// With only the positions from `start` up to `end` along one axis of an output, counted as ONNX's Slice
  /// does. A build then skips the work for the others where it can.
  Network slice_output(const std::string& name, int64_t axis, int64_t start, int64_t end = INT64_MAX) const;

  /// With a copy of this constant in place of an input. A build then folds what follows from it, such as an
  /// If.
  Network fix_input(const std::string& name, const Tensor& value) const;

  /// This network followed by `next`. Each connection is one of our outputs and the input of `next` that it
  /// feeds; both leave the interface, and all other inputs and outputs stay, ours first. Inputs of one name
  /// become one input; an output of `next` whose name is taken gets a suffix.
  Network compose(const Network& next,
                  const std::vector<std::pair<std::string, std::string>>& connections) const;

  /// As ONNX, weights included. Throws `limit_exceeded` past 2 GiB.
  std::vector<std::byte> serialize() const;
  /// Writes ONNX, atomically. Past 2 GiB the weights go into `path` + ".data".
  void save(const std::string& path, bool overwrite = true) const;

  /// For Planish's own use.
  const Impl& impl() const { return *impl_; }

 private:
  std::shared_ptr<const Impl> impl_;
};

/// The graph as readable text, with weight data left out.
std::string to_string(const Network& network);

/// Reads a model, or the model inside an engine. Whether its operators are supported is for `build` to say.
Network parse(const Source& source);

}  // namespace planish
