// What the runtime asks of a backend.
#pragma once

#include <functional>

#include "graph/operator.hpp"

namespace planish {

class Accelerator;
class Workers;

/// Where a step's tensors are in one run. Inputs and outputs that are left out are null.
struct Frame {
  const void* const* inputs;
  void* const* outputs;
  /// `Call::scratch_bytes` of aligned memory, undefined on entry.
  std::byte* scratch;
  Workers* workers;

  template <class T = float>
  const T* input(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  template <class T = float>
  T* output(size_t i = 0) const {
    return static_cast<T*>(outputs[i]);
  }
};

/// A node made ready for concrete shapes.
struct Call {
  /// Allocates nothing. Empty where the backend leaves the node to its reference kernel.
  std::function<void(const Frame&)> run{};
  std::string kernel{};
  size_t scratch_bytes = 0;
  /// Of the direct method, for the profile.
  double flops = 0;
  /// Inputs of output 0's size that it may be written over, once nothing else needs them.
  std::vector<size_t> overwritable{};
  /// Set where each input is one dense stretch of output 0, at these byte offsets. The binder may then have
  /// it made in its place, which `run` sees as the two addresses being equal.
  std::vector<size_t> input_offsets{};
  /// Set where each output is one dense stretch of input 0, at these byte offsets; nothing need be run.
  std::vector<size_t> output_offsets{};
};

/// A graph's input and the output that extends it, both held as `runtime/spaced.hpp` describes.
struct SpacedCache {
  ValueId past;
  ValueId present;
};

/// A node with facts that are all concrete. Inputs that are left out are null.
struct BindRequest {
  const Node& node;
  std::span<const Fact* const> inputs;
  std::span<const Fact> outputs;
  size_t threads;
  /// The two sides of each are often at one address.
  std::span<const SpacedCache> spaced{};

  bool has_input(size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
  Shape input_shape(size_t i) const { return to_shape(inputs[i]->shape.value()); }
  Shape output_shape(size_t i = 0) const { return to_shape(outputs[i].shape.value()); }
  /// For the helpers that steps share with shape rules. It has no outputs.
  InferContext facts() const { return {node, inputs, {}}; }
};

struct LowerOptions {
  /// One of the backend's `targets`.
  std::string target{};
  /// Names from the backend's `switches`.
  std::vector<std::string> disabled{};
  /// The graph's inputs at the sizes to tune for; empty, or with empty facts, where there is no profile.
  std::vector<Fact> typical_inputs{};
  /// These are as in `BuildOptions`.
  std::string precision = "fp32";
  std::vector<std::string> keep_fp32{};
  bool tune = false;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  /// Everything that it can compile for, with or without the hardware.
  virtual std::vector<std::string> targets() const = 0;
  /// The one target that this process runs.
  virtual std::string native_target() const = 0;
  /// The parts of its lowering that `disable` can name.
  virtual std::vector<std::string> switches() const = 0;

  /// Rewrites a normalised graph, subgraphs too, into the backend's own operators with packed weights. The
  /// result is an ordinary graph, and is all that an engine's compiled section needs to hold.
  virtual void lower(Graph& graph, const LowerOptions& options) const = 0;

  /// Picks the kernel, tiles and split over threads. It must be quick: nothing is packed or timed here.
  virtual Call bind(const BindRequest& request) const = 0;

  /// Whether the node makes `present` by adding rows to `past`, and can take both spaced.
  virtual bool extends(const Node& /*node*/, ValueId /*past*/, ValueId /*present*/) const { return false; }

  /// One engine's share of the device that takes steps over from the CPU, or null. Throws
  /// `backend_unavailable` if that device is missing.
  virtual std::shared_ptr<Accelerator> open_accelerator() const { return nullptr; }
  /// Where a node of a lowered graph runs, as far as that can be told without sizes.
  virtual Device device_for(const Graph& /*graph*/, const Node& /*node*/) const { return Device::cpu; }
};

}  // namespace planish
