// cuDNN's descriptors, heuristics and plans.
#include "backends/cuda/emulator/cudnn_graph.hpp"

struct cudnnContext {
  cudaStream_t stream = nullptr;
};

namespace planish::emulator {
namespace {

Descriptor& descriptor_of(cudnnBackendDescriptor_t handle) {
  return *static_cast<Descriptor*>(handle);
}

size_t size_of(cudnnBackendAttributeType_t type) {
  if (type == CUDNN_TYPE_BOOLEAN) return sizeof(bool);
  const bool is_wide = type == CUDNN_TYPE_INT64 || type == CUDNN_TYPE_DOUBLE || type == CUDNN_TYPE_VOID_PTR ||
                       type == CUDNN_TYPE_HANDLE;
  return is_wide ? 8 : 4;
}

/// Attention always has to be compiled.
bool takes(const Algorithm& algorithm, const std::vector<Descriptor>& operations) {
  return std::ranges::all_of(operations, [&](const Descriptor& operation) {
    if (operation.type == CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR) return algorithm.needs_compiling;
    if (operation.type != CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR) return true;
    return operation.parts.contains(CUDNN_ATTR_OPERATION_POINTWISE_BDESC) ? algorithm.takes_addends
                                                                          : algorithm.takes_activation;
  });
}

std::vector<Descriptor> configurations_of(const Descriptor& heuristics) {
  const Descriptor& graph = heuristics.part(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH);
  const bool is_fallback =
      heuristics.get<cudnnBackendHeurMode_t>(CUDNN_ATTR_ENGINEHEUR_MODE) == CUDNN_HEUR_MODE_FALLBACK;
  std::vector<Descriptor> found;
  for (size_t i = 0; i < settings().cudnn.size(); ++i) {
    const Algorithm& algorithm = settings().cudnn[i];
    if (algorithm.is_fallback == is_fallback &&
        takes(algorithm, graph.parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)))
      found.push_back({{}, CUDNN_BACKEND_ENGINECFG_DESCRIPTOR, graph.parts, true, i});
  }
  return found;
}

template <class T>
cudnnStatus_t give(const std::vector<T>& answer, int64_t room, int64_t* count, void* values) {
  *count = std::ssize(answer);
  for (int64_t i = 0; i < std::min(room, *count); ++i) {
    if constexpr (std::is_same_v<T, Descriptor>) {
      descriptor_of(static_cast<cudnnBackendDescriptor_t*>(values)[i]) = answer[i];
    } else {
      static_cast<T*>(values)[i] = answer[i];
    }
  }
  return CUDNN_STATUS_SUCCESS;
}

}  // namespace
}  // namespace planish::emulator

using namespace planish::emulator;

size_t cudnnGetVersion() {
  return CUDNN_VERSION;
}

const char* cudnnGetErrorString(cudnnStatus_t /*status*/) {
  return "an emulated error";
}

void cudnnGetLastErrorString(char* message, size_t /*room*/) {
  *message = 0;
}

cudnnStatus_t cudnnCreate(cudnnHandle_t* handle) {
  *handle = new cudnnContext();
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnDestroy(cudnnHandle_t handle) {
  delete handle;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnSetStream(cudnnHandle_t handle, cudaStream_t stream) {
  handle->stream = stream;
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendCreateDescriptor(cudnnBackendDescriptorType_t type,
                                           cudnnBackendDescriptor_t* handle) {
  *handle = new Descriptor{{}, type};
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendDestroyDescriptor(cudnnBackendDescriptor_t handle) {
  delete &descriptor_of(handle);
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendSetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t type, int64_t count, const void* values) {
  Descriptor& descriptor = descriptor_of(handle);
  if (descriptor.is_final) return CUDNN_STATUS_NOT_INITIALIZED;
  if (type != CUDNN_TYPE_BACKEND_DESCRIPTOR) {
    descriptor.set(name, values, count * size_of(type));
    return CUDNN_STATUS_SUCCESS;
  }
  for (void* const part : std::span(static_cast<const cudnnBackendDescriptor_t*>(values), count)) {
    if (!descriptor_of(part).is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
    descriptor.parts[name].push_back(descriptor_of(part));
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendFinalize(cudnnBackendDescriptor_t handle) {
  const auto lock = lock_device();
  Descriptor& descriptor = descriptor_of(handle);
  descriptor.is_final = true;
  if (descriptor.type == CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR) {
    descriptor.engine = descriptor.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).engine;
    counts().compilations += settings().cudnn.at(descriptor.engine).needs_compiling ? 1 : 0;
  }
  return CUDNN_STATUS_SUCCESS;
}

cudnnStatus_t cudnnBackendGetAttribute(cudnnBackendDescriptor_t handle, cudnnBackendAttributeName_t name,
                                       cudnnBackendAttributeType_t /*type*/, int64_t room, int64_t* count,
                                       void* values) {
  const auto lock = lock_device();
  const Descriptor& descriptor = descriptor_of(handle);
  if (!descriptor.is_final) return CUDNN_STATUS_BAD_PARAM_NOT_FINALIZED;
  if (name == CUDNN_ATTR_ENGINEHEUR_RESULTS) return give(configurations_of(descriptor), room, count, values);
  const Algorithm& algorithm = settings().cudnn.at(descriptor.engine);
  switch (name) {
    case CUDNN_ATTR_ENGINECFG_ENGINE:
      return give<Descriptor>({{{}, CUDNN_BACKEND_ENGINE_DESCRIPTOR, {}, true, descriptor.engine}}, room,
                              count, values);
    case CUDNN_ATTR_ENGINE_GLOBAL_INDEX:
      return give<int64_t>({static_cast<int64_t>(descriptor.engine)}, room, count, values);
    case CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE:
      return give<int64_t>({static_cast<int64_t>(algorithm.workspace_bytes)}, room, count, values);
    case CUDNN_ATTR_ENGINE_BEHAVIOR_NOTE:
      return give(std::vector(algorithm.needs_compiling ? 1 : 0, CUDNN_BEHAVIOR_NOTE_RUNTIME_COMPILATION),
                  room, count, values);
    case CUDNN_ATTR_ENGINE_NUMERICAL_NOTE:
      return give<cudnnBackendNumericalNote_t>({}, room, count, values);
    default:
      return CUDNN_STATUS_NOT_SUPPORTED;
  }
}

cudnnStatus_t cudnnBackendExecute(cudnnHandle_t handle, cudnnBackendDescriptor_t plan_handle,
                                  cudnnBackendDescriptor_t pack_handle) {
  const auto lock = lock_device();
  const Descriptor &plan = descriptor_of(plan_handle), &pack = descriptor_of(pack_handle);
  GraphRun run{plan.part(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG).parts.at(CUDNN_ATTR_OPERATIONGRAPH_OPS),
               settings().cudnn.at(plan.engine)};
  if (run.algorithm.refuses_launch) return CUDNN_STATUS_NOT_SUPPORTED_BAD_LAUNCH_PARAM;
  const auto addresses = pack.list<void*>(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS);
  for (const int64_t id : pack.list<int64_t>(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS))
    run.addresses.emplace(id, addresses.at(run.addresses.size()));
  if (const Descriptor& first = run.operations.front();
      first.parts.contains(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC))
    run.scale = *static_cast<float*>(run.addresses.at(
        first.part(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC).get<int64_t>(CUDNN_ATTR_TENSOR_UNIQUE_ID)));
  ++counts().launches;
  const cudaError_t status =
      enqueue(handle->stream, [run, workspace = pack.get<void*>(CUDNN_ATTR_VARIANT_PACK_WORKSPACE)] {
        use_workspace(run.algorithm, workspace);
        run_graph(run);
      });
  return status == cudaSuccess ? CUDNN_STATUS_SUCCESS : CUDNN_STATUS_EXECUTION_FAILED_CUDART;
}
