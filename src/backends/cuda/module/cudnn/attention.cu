#include "backends/cuda/module/cudnn/graph.hpp"

namespace planish::cuda {
namespace {

// The first release that has attention as one operation.
constexpr size_t kOldestVersion = 91300;

OperationGraph attention_graph(const LibraryAttention& call) {
  const auto tensor = [&](const LibraryLayout& layout, int64_t id) {
    return tensor_descriptor(layout, 4, call.dtype, id);
  };
  Descriptor operation(CUDNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR);
  operation.link(CUDNN_ATTR_OPERATION_SDPA_FWD_QDESC, {tensor(call.queries, input_id(Attention::kQueries))})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_KDESC, {tensor(call.keys, input_id(Attention::kKeys))})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_VDESC, {tensor(call.values, input_id(Attention::kValues))})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_ODESC, {tensor(call.result, kOutputId)})
      .link(CUDNN_ATTR_OPERATION_SDPA_FWD_SCALEDESC,
            {tensor_descriptor({{1, 1, 1, 1}, {1, 1, 1, 1}}, 4, DType::float32, kScaleId)});
  return {{operation}, {Attention::kQueries, Attention::kKeys, Attention::kValues}, call.scale, call.dtype};
}

}  // namespace

void check_description(const LibraryAttention& call) {
  attention_graph(call).operations.front().finalised();
}

Routine prepare_call(const CudnnHandle& handle, const LibraryAttention& call, const AlgorithmChoice& choice,
                     const cudaStream_t& stream) {
  // Our own kernel is a better fallback.
  if (choice.is_fallback || cudnnGetVersion() < kOldestVersion) return {};
  return prepare_graph(handle, attention_graph(call), choice, stream);
}

}  // namespace planish::cuda
