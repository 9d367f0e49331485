#include "backends/cuda/module/cudnn/graph.hpp"

#include "backends/cuda/module/failure.hpp"

namespace planish::cuda {
namespace {

constexpr int64_t kAlignment = 16;
// An engine that wants more is passed over, since this comes out of the context's workspace.
constexpr size_t kMaxWorkspace = 256 << 20;

/// cuDNN turns down what it has no engine for at any stage, and for all manner of reasons. Running out of
/// memory is an error instead, since going on would silently bind a slower kernel.
bool accepts(const Descriptor& descriptor) {
  const cudnnStatus_t status = descriptor.try_to_finalise();
  if (status == CUDNN_STATUS_SUCCESS) return true;
  const Failure failure = failure_of(status, "plan its work");
  if (failure.code == ErrorCode::out_of_memory) raise(failure.code, failure.message);
  return false;
}

/// Whether an engine sums plainly in fp32, in a fixed order, and is ready to run unless it may be compiled.
bool suits(const Descriptor& engine, const OperationGraph& graph, bool may_compile) {
  const auto is_harmless = [&](cudnnBackendNumericalNote_t note) {
    if (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE) return graph.dtype != DType::float32 || graph.allows_tf32;
    if (note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS) return graph.dtype != DType::float32;
    return note != CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION &&
           note != CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC && note != CUDNN_NUMERICAL_NOTE_FFT &&
           note != CUDNN_NUMERICAL_NOTE_WINOGRAD;
  };
  const auto behaviour =
      engine.list(CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE, CUDNN_TYPE_BEHAVIOR_NOTE, CUDNN_BEHAVIOR_NOTE_TYPE_COUNT);
  const auto numerics = engine.list(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE,
                                    CUDNN_NUMERICAL_NOTE_TYPE_COUNT);
  return (may_compile || std::ranges::count(behaviour, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION) == 0) &&
         std::ranges::all_of(numerics, is_harmless);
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

int64_t number_in(const Descriptor& descriptor, cudnnBackendAttributeName_t name) {
  int64_t number = 0;
  descriptor.read(name, CUDNN_TYPE_INT64, 1, &number);
  return number;
}

bool is_refusal(cudnnStatus_t status) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  return category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM ||
         status == CUDNN_STATUS_INTERNAL_ERROR_BAD_LAUNCH_PARAM;
}

bool execute(cudnnHandle_t handle, const Descriptor& plan, const OperationGraph& graph,
             const Operands& operands, cudaStream_t stream) {
  std::vector<int64_t> ids{kOutputId};
  std::vector<const void*> addresses{operands.output};
  for (const int input : graph.inputs) {
    ids.push_back(input_id(input));
    addresses.push_back(operands.inputs[input]);
  }
  if (graph.scale) {
    ids.push_back(kScaleId);
    addresses.push_back(&*graph.scale);
  }
  Descriptor tensors(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR);
  tensors
      .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR, std::ssize(addresses),
           addresses.data())
      .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, CUDNN_TYPE_INT64, std::ssize(ids), ids.data())
      .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, operands.workspace);
  check(cudnnSetStream(handle, stream), "take the stream");
  const cudnnStatus_t status = cudnnBackendExecute(handle, plan.get(), tensors.finalised().get());
  if (is_refusal(status)) return false;
  check(status, "run its plan");
  return true;
}

}  // namespace

Descriptor tensor_descriptor(const LibraryLayout& layout, int64_t rank, DType dtype, int64_t id) {
  const cudnnDataType_t type = dtype == DType::float32   ? CUDNN_DATA_FLOAT
                               : dtype == DType::float16 ? CUDNN_DATA_HALF
                                                         : CUDNN_DATA_BFLOAT16;
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE, type)
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, CUDNN_TYPE_INT64, rank, layout.sizes)
      .set(CUDNN_ATTR_TENSOR_STRIDES, CUDNN_TYPE_INT64, rank, layout.strides)
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, CUDNN_TYPE_INT64, id)
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, CUDNN_TYPE_INT64,
           id == kScaleId ? int64_t{alignof(float)} : kAlignment)
      .set(CUDNN_ATTR_TENSOR_IS_VIRTUAL, CUDNN_TYPE_BOOLEAN, id > kOutputId)
      .set(CUDNN_ATTR_TENSOR_IS_BY_VALUE, CUDNN_TYPE_BOOLEAN, id == kScaleId)
      .finalised();
}

CudnnHandle open_cudnn() {
  cudnnHandle_t handle = nullptr;
  check(cudnnCreate(&handle), "start");
  return owned(handle, cudnnDestroy, "stop");
}

Routine prepare_graph(const CudnnHandle& handle, const OperationGraph& graph, const AlgorithmChoice& choice,
                      const cudaStream_t& stream) {
  if (!std::ranges::all_of(graph.operations, accepts)) return {};
  Descriptor whole(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR);
  whole.link(CUDNN_ATTR_OPERATIONGRAPH_OPS, graph.operations)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, handle.get());
  if (!accepts(whole)) return {};

  size_t to_skip = choice.rank;
  for (const Descriptor& configuration :
       configurations_for(whole, choice.is_fallback ? CUDNN_HEUR_MODE_FALLBACK : CUDNN_HEUR_MODE_A)) {
    const Descriptor engine =
        configuration.parts(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_BACKEND_ENGINE_DESCRIPTOR, 1).at(0);
    if (!suits(engine, graph, choice.may_compile)) continue;
    if (to_skip > 0) {
      --to_skip;
      continue;
    }
    Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
    plan.link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, {configuration})
        .set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, handle.get());
    if (!accepts(plan)) continue;
    const auto bytes = static_cast<size_t>(number_in(plan, CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE));
    if (bytes > std::min(choice.max_workspace, kMaxWorkspace)) continue;
    return {[=, &stream](const Operands& operands) {
              return execute(handle.get(), plan, graph, operands, stream);
            },
            bytes,
            (choice.is_fallback ? "fallback engine " : "engine ") +
                std::to_string(number_in(engine, CUDNN_ATTR_ENGINE_GLOBAL_INDEX))};
  }
  return {};
}

}  // namespace planish::cuda
