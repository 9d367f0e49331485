// What the runtime asks of a backend.
#pragma once

#include <functional>

#include "graph/operator.hpp"
#include "passes/analysis/precision_plan.hpp"
#include "passes/fusion/cache_append.hpp"

namespace planish {

class Accelerator;
class DynamicFrame;
class KvCache;
class Plan;
struct Model;
class Workers;

/// Where a step's tensors are in one run. Inputs and outputs that are left out are null.
struct Frame {
  const void* const* inputs;
  void* const* outputs;
  /// `Call::scratch_bytes` of aligned memory, undefined on entry.
  std::byte* scratch;
  Workers* workers;
  /// For a random operator: where its generator starts in this run.
  uint64_t seed = 0;

  template <class T = float>
  const T* input(size_t i) const {
    return static_cast<const T*>(inputs[i]);
  }
  /// From element `offset` on. Null if the node lacks the input.
  template <class T = float>
  const T* input(InputRef ref, int64_t offset = 0) const {
    return ref ? static_cast<const T*>(inputs[ref.index]) + offset : nullptr;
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
  /// Set where each input is one contiguous part of output 0, at these byte offsets. The binder may then have
  /// it made in its place, which `run` sees as the two addresses being equal.
  std::vector<size_t> input_offsets{};
  /// Set where each output is one contiguous part of input 0, at these byte offsets; nothing need be run.
  std::vector<size_t> output_offsets{};
  /// Set where a run may change to another kernel than `kernel`.
  std::function<std::string()> latest_kernel{};
};

/// The fast kernel of a node whose output shapes only running can tell, such as NonZero.
struct DynamicCall {
  void (*run)(DynamicFrame&) = nullptr;
  std::string_view kernel{};
};

/// A graph's input and the output that extends it, which are both in the memory of one `KvCache`.
struct CachedPair {
  ValueId past;
  ValueId present;
  DType stored;
  /// The one of this run.
  KvCache* cache = nullptr;
};

/// A node with facts that are all concrete. Inputs that are left out are null.
struct BindRequest {
  const Node& node;
  std::span<const Fact* const> inputs;
  std::span<const Fact> outputs;
  size_t threads;
  std::span<const CachedPair> caches{};

  bool has_input(size_t i) const { return i < inputs.size() && inputs[i] != nullptr; }
  Shape input_shape(size_t i) const { return to_shape(inputs[i]->shape.value()); }
  Shape input_shape(InputRef ref) const { return input_shape(ref.index); }
  /// `undefined` if the node lacks the input.
  DType input_type(InputRef ref) const { return ref ? inputs[ref.index]->dtype : DType::undefined; }
  Shape output_shape(size_t i = 0) const { return to_shape(outputs[i].shape.value()); }
  /// The type in which an input is stored if it is a `KvCache`, and otherwise `undefined`.
  DType cache_type(InputRef ref) const {
    for (const CachedPair& pair : caches) {
      if (ref.id == pair.past || ref.id == pair.present) return pair.stored;
    }
    return DType::undefined;
  }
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
  PrecisionPlan precision{};
  /// Whether to time the algorithms that a library offers.
  bool tune = false;
};

/// A model that another runtime runs whole. To a context it is a plan of one node, so buffers, state and
/// limits work as they do for any engine.
class ExternalModel {
 public:
  virtual ~ExternalModel() = default;
  /// Takes the place of a target's name.
  virtual std::string target() const = 0;
  /// `threads` is as in `ContextOptions`.
  virtual std::shared_ptr<const Plan> plan(size_t threads) const = 0;
};

class Backend {
 public:
  virtual ~Backend() = default;

  virtual std::string_view name() const = 0;
  /// Everything that it can compile for, with or without the hardware.
  virtual std::vector<std::string> targets() const = 0;
  /// The one target that this process runs.
  virtual std::string native_target() const = 0;
  virtual std::vector<Precision> precisions() const { return {Precision::fp32}; }
  /// The parts of its lowering that `disable` can name.
  virtual std::vector<std::string> switches() const = 0;

  /// Rewrites a normalised graph, subgraphs too, into the backend's own operators with packed weights. The
  /// result is an ordinary graph, and is all that an engine's compiled section needs to hold.
  virtual void lower(Graph& graph, const LowerOptions& options) const = 0;

  /// Picks the kernel, tiles and split over threads. It must be quick: nothing is packed or timed here.
  virtual Call bind(const BindRequest& request) const = 0;

  /// Asked at each run of a node that cannot be bound. Empty leaves it to its reference kernel.
  virtual DynamicCall dynamic_call(const DynamicFrame& /*frame*/) const { return {}; }

  /// A node that extends a cache has the longer one as its output.
  virtual CacheUse cache_use(const Node& /*node*/, size_t /*input*/) const { return CacheUse::none; }

  /// One engine's share of the device that takes steps over from the CPU, or null. Throws
  /// `backend_unavailable` if that device is missing.
  virtual std::shared_ptr<Accelerator> open_accelerator() const { return nullptr; }
  /// The device that has a kernel for a node of a lowered graph. `partition` decides whether it runs there.
  virtual Device device_for(const Graph& /*graph*/, const Node& /*node*/) const { return Device::cpu; }

  /// Whether it hands the model to another runtime. It then has `take_model` in place of our passes, its
  /// lowering and a section of the engine file.
  virtual bool is_external() const { return false; }
  /// `inputs` and `outputs` are those of the engine, with the sizes that the options fix.
  virtual std::shared_ptr<const ExternalModel> take_model(const Model& /*model*/,
                                                          const std::vector<TensorInfo>& /*inputs*/,
                                                          const std::vector<TensorInfo>& /*outputs*/,
                                                          const BuildOptions& /*options*/) const {
    return nullptr;
  }
};

}  // namespace planish
