// Convolution on cuDNN's graph API. The few descriptors that one pattern needs are made directly, which
// spares the build NVIDIA's large C++ frontend.
#include <cudnn.h>

#include <algorithm>
#include <cfloat>
#include <vector>

#include "backends/cuda/module/failure.hpp"
#include "backends/cuda/module/routines.hpp"

namespace planish::cuda {
namespace {

constexpr int64_t kAlignment = 16;
// An engine that wants more is passed over, since this comes out of the context's workspace.
constexpr int64_t kMaxWorkspace = 256 << 20;

/// The tensors' ids: an input's is its index plus one.
constexpr int64_t kOutputId = kMaxInputs + 1;

bool is_refusal(cudnnStatus_t status) {
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED;
}

/// Keeps alive the descriptors that it has been given, since cuDNN may only point to them.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t made = nullptr;
    check(cudnnBackendCreateDescriptor(type, &made), "make a descriptor");
    self_ = owned(made, cudnnBackendDestroyDescriptor, "destroy a descriptor");
  }

  cudnnBackendDescriptor_t get() const { return self_.get(); }

  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t count,
                  const void* values) {
    check(cudnnBackendSetAttribute(get(), name, type, count, values), "describe a convolution");
    return *this;
  }
  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T value) {
    return set(name, type, 1, &value);
  }
  Descriptor& link(cudnnBackendAttributeName_t name, const std::vector<Descriptor>& parts) {
    for (const Descriptor& part : parts) {
      parts_.push_back(part.self_);
      parts_.insert(parts_.end(), part.parts_.begin(), part.parts_.end());
    }
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, std::ssize(parts), handles_of(parts).data());
  }

  cudnnStatus_t try_to_finalise() const { return cudnnBackendFinalize(get()); }
  const Descriptor& finalised() const {
    check(try_to_finalise(), "accept a descriptor");
    return *this;
  }

  /// Gives back how many values there are.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room,
               void* values) const {
    int64_t count = 0;
    check(cudnnBackendGetAttribute(get(), name, type, room, &count, values), "read a descriptor");
    return count;
  }
  template <class T>
  std::vector<T> list(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, T most) const {
    std::vector<T> values(most);
    values.resize(std::min<int64_t>(read(name, type, most, values.data()), most));
    return values;
  }
  /// cuDNN fills descriptors that the caller has made.
  std::vector<Descriptor> parts(cudnnBackendAttributeName_t name, cudnnBackendDescriptorType_t type,
                                int64_t most) const {
    std::vector<Descriptor> found;
    while (std::ssize(found) < most) found.emplace_back(type).parts_ = parts_;
    const int64_t count =
        most == 0 ? 0 : read(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles_of(found).data());
    found.erase(found.begin() + std::min(count, most), found.end());
    return found;
  }

 private:
  static std::vector<cudnnBackendDescriptor_t> handles_of(const std::vector<Descriptor>& descriptors) {
    std::vector<cudnnBackendDescriptor_t> handles;
    for (const Descriptor& descriptor : descriptors) handles.push_back(descriptor.get());
    return handles;
  }

  std::vector<std::shared_ptr<void>> parts_;
  std::shared_ptr<void> self_;
};

/// Convolution, plus residual, plus bias, then ReLU: the order that cuDNN has precompiled engines for.
class OperationList {
 public:
  explicit OperationList(const LibraryConvolution& convolution)
      : convolution_(convolution),
        left_(1 + convolution.options.has_residual + convolution.options.has_bias +
              (convolution.options.activation == "Clip"_fn)) {
    Descriptor result = convolve();
    if (convolution.options.has_residual)
      result = apply(CUDNN_POINTWISE_ADD, {result, tensor(convolution.result, kResidual + 1)});
    if (convolution.options.has_bias)
      result = apply(CUDNN_POINTWISE_ADD, {result, tensor(convolution.bias, kBias + 1)});
    if (left_ > 0) apply(CUDNN_POINTWISE_RELU_FWD, {result});
  }

  std::vector<Descriptor> operations;

 private:
  Descriptor tensor(const LibraryConvolution::Layout& layout, int64_t id) const {
    const DType dtype = convolution_.options.dtype;
    const bool is_virtual = id > kOutputId;
    const cudnnDataType_t type = is_virtual || dtype == DType::float32 ? CUDNN_DATA_FLOAT
                                 : dtype == DType::float16             ? CUDNN_DATA_HALF
                                                                       : CUDNN_DATA_BFLOAT16;
    const int64_t rank = convolution_.spatial_rank + 2;
    return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
        .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
        .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, layout.sizes)
        .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, layout.strides)
        .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
        .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64, kAlignment)
        .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, is_virtual)
        .finalised();
  }

  /// Only the last is stored.
  Descriptor next_result() { return tensor(convolution_.result, kOutputId + --left_); }

  Descriptor convolve() {
    const int64_t rank = convolution_.spatial_rank;
    const Descriptor window =
        Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
            .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT)
            .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, CUDNN_CROSS_CORRELATION)
            .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, CUDNN_TYPE_INT64, rank)
            .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, CUDNN_TYPE_INT64, rank, convolution_.pads)
            .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, CUDNN_TYPE_INT64, rank, convolution_.end_pads)
            .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, CUDNN_TYPE_INT64, rank, convolution_.dilations)
            .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, CUDNN_TYPE_INT64, rank, convolution_.strides)
            .finalised();
    Descriptor result = next_result();
    operations.push_back(
        Descriptor(CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR)
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, {tensor(convolution_.image, kData + 1)})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, {tensor(convolution_.weights, kWeights + 1)})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y, {result})
            .link(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, {window})
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA, CUDNN_TYPE_FLOAT, 1.0F)
            .set(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA, CUDNN_TYPE_FLOAT, 0.0F));
    return result;
  }

  Descriptor apply(cudnnPointwiseMode_t mode, const std::vector<Descriptor>& arguments) {
    Descriptor function(CUDNN_BACKEND_POINTWISE_DESCRIPTOR);
    function.set(CUDNN_ATTR_POINTWISE_MODE, CUDNN_TYPE_POINTWISE_MODE, mode)
        .set(CUDNN_ATTR_POINTWISE_MATH_PREC, CUDNN_TYPE_DATA_TYPE, CUDNN_DATA_FLOAT);
    if (mode == CUDNN_POINTWISE_RELU_FWD) {
      // The bound is as high as NVIDIA's own frontend lets it be in float32 arithmetic.
      function.set(CUDNN_ATTR_POINTWISE_NAN_PROPAGATION, CUDNN_TYPE_NAN_PROPOGATION, CUDNN_PROPAGATE_NAN)
          .set(CUDNN_ATTR_POINTWISE_RELU_UPPER_CLIP, CUDNN_TYPE_DOUBLE, double{FLT_MAX});
    }
    Descriptor result = next_result();
    Descriptor& operation = operations.emplace_back(CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR);
    operation.link(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR, {function.finalised()})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_XDESC, {arguments[0]})
        .link(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, {result})
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA1, CUDNN_TYPE_FLOAT, 1.0F)
        .set(CUDNN_ATTR_OPERATION_POINTWISE_ALPHA2, CUDNN_TYPE_FLOAT, 1.0F);
    if (arguments.size() > 1) operation.link(CUDNN_ATTR_OPERATION_POINTWISE_BDESC, {arguments[1]});
    return result;
  }

  const LibraryConvolution& convolution_;
  int64_t left_;
};

/// False where cuDNN does not support what is described.
bool accepts(const Descriptor& descriptor) {
  const cudnnStatus_t status = descriptor.try_to_finalise();
  if (!is_refusal(status)) check(status, "accept a convolution");
  return status == CUDNN_STATUS_SUCCESS;
}

/// The heuristics offer engines that turn out not to fit, for all manner of reasons. Running out of memory is
/// an error instead, since skipping the engine would silently bind a slower one.
bool can_be_built(const Descriptor& plan) {
  const cudnnStatus_t status = plan.try_to_finalise();
  if (status == CUDNN_STATUS_SUCCESS) return true;
  const Failure failure = failure_of(status, "plan a convolution");
  if (failure.code == ErrorCode::out_of_memory) raise(failure.code, failure.message);
  return false;
}

/// Whether an engine sums plainly in fp32, in a fixed order; promises to pass NaN through any ReLU; and is
/// ready to run unless it may be compiled.
bool suits(const Descriptor& configuration, const LibraryOptions& options, bool may_compile) {
  const Descriptor engine =
      configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE)
      return options.dtype != DType::float32 || options.allows_tf32;
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) return options.dtype != DType::float32;
    return note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && note != CUDNN_NUMERICAL_NOTE_FFT &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD;
  };
  const auto behaviour =
      engine.list(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const auto numerics = engine.list(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  const bool keeps_nan = options.activation == "Identity"_fn ||
                         std::ranges::count(numerics, CUDNN_NUMERICAL_NOTE_STRICT_NAN_PROP) > 0;
  return (may_compile || std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0) &&
         keeps_nan && std::ranges::all_of(numerics, is_harmless);
}

std::vector<Descriptor> configurations_for(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  Descriptor heuristics(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR);
  heuristics.link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, {graph})
      .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, mode);
  if (!accepts(heuristics)) return {};
  const int64_t count =
      heuristics.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  return heuristics.parts(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, count);
}

void execute(cudnnHandle_t handle, const Descriptor& plan, const LibraryOptions& options,
             const Operands& operands, cudaStream_t stream) {
  std::vector<int64_t> ids{kOutputId};
  std::vector<const void*> addresses{operands.output};
  for (const int input : {kData, kWeights, kBias, kResidual}) {
    if ((input == kBias && !options.has_bias) || (input == kResidual && !options.has_residual)) continue;
    ids.push_back(input + 1);
    addresses.push_back(operands.inputs[input]);
  }
  Descriptor tensors(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  tensors
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
           addresses.data())
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::ssize(ids), ids.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands.workspace);
  check(cudnnSetStream(handle, stream), "take the stream");
  check(cudnnBackendExecute(handle, plan.get(), tensors.finalised().get()), "convolve");
}

}  // namespace

void check_description(const LibraryConvolution& convolution) {
  const OperationList list(convolution);
  for (const Descriptor& operation : list.operations) operation.finalised();
}

CudnnHandle open_cudnn() {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  return owned(handle, cudnnDestroy, "stop");
}

Routine prepare_convolution(const CudnnHandle& handle, const LibraryConvolution& convolution, size_t choice,
                            const cudaStream_t& stream) {
  const std::vector<Descriptor> operations = OperationList(convolution).operations;
  if (!std::ranges::all_of(operations, accepts)) return {};
  Descriptor graph(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  graph.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle.get());
  if (!accepts(graph)) return {};

  const LibraryOptions options = convolution.options;
  size_t to_skip = choice == 0 ? 0 : choice - 1;
  for (const cudnnBackendHeurMode_t mode : {CUDNN_HEUR_MODE_A, CUDNN_HEUR_MODE_FALLBACK}) {
    for (const Descriptor& configuration : configurations_for(graph, mode)) {
      if (!suits(configuration, options, choice > 0)) continue;
      if (to_skip > 0) {
        --to_skip;
        continue;
      }
      Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
      plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
          .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get());
      if (!can_be_built(plan)) continue;
      int64_t bytes = 0;
      plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &bytes);
      if (bytes > kMaxWorkspace) continue;
      return {
          [=, &stream](const Operands& operands) { execute(handle.get(), plan, options, operands, stream); },
          static_cast<size_t>(bytes)};
    }
  }
  return {};
}

}  // namespace planish::cuda
