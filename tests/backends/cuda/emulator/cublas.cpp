#include <cublasLt.h>

#include "backends/cuda/emulator/library.hpp"

namespace planish::emulator {
namespace {

struct Matrices : Attributes {
  /// As [batch, columns, rows], or transposed as [batch, rows, columns].
  Strided at(const void* start, bool is_transposed = false) const {
    Strided tensor{const_cast<void*>(start),
                   type,
                   {get<int32_t>(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 1), columns, rows},
                   {get<int64_t>(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET), pitch, 1}};
    if (is_transposed)
      std::swap(tensor.sizes[1], tensor.sizes[2]), std::swap(tensor.strides[1], tensor.strides[2]);
    return tensor;
  }

  cudaDataType_t type{};
  int64_t rows = 0, columns = 0, pitch = 0;
};

struct Multiplication : Attributes {
  bool has(cublasLtEpilogue_t part) const {
    return (get<uint32_t>(CUBLASLT_MATMUL_DESC_EPILOGUE) & part) != 0;
  }
  bool transposes_a() const { return get<int32_t>(CUBLASLT_MATMUL_DESC_TRANSA) == CUBLAS_OP_T; }

  cublasComputeType_t arithmetic{};
  cudaDataType_t scale_type{};
};

template <class Object>
Object& object_of(const void* handle) {
  return *static_cast<Object*>(const_cast<void*>(handle));
}

template <class Object, class Handle>
cublasStatus_t create(Handle* handle, Object object) {
  *handle = reinterpret_cast<Handle>(new Object(std::move(object)));
  return CUBLAS_STATUS_SUCCESS;
}

template <class Object>
cublasStatus_t destroy(void* handle) {
  delete static_cast<Object*>(handle);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t set(void* handle, int name, const void* value, size_t bytes) {
  object_of<Attributes>(handle).set(name, value, bytes);
  return CUBLAS_STATUS_SUCCESS;
}

/// By the tables of types in cuBLAS's manual.
bool is_supported(const Multiplication& operation, const Matrices& a, const Matrices& b, const Matrices& d) {
  const bool transposes = operation.transposes_a();
  if ((transposes ? a.rows : a.columns) != b.rows || (transposes ? a.columns : a.rows) != d.rows ||
      b.columns != d.columns || a.type != b.type)
    return false;
  if (a.type != CUDA_R_8I)
    return operation.scale_type == CUDA_R_32F && (d.type == a.type || d.type == CUDA_R_32F);
  return operation.arithmetic == CUBLAS_COMPUTE_32I && operation.scale_type == CUDA_R_32I &&
         d.type == CUDA_R_32I && transposes && a.pitch % 4 == 0 && d.rows % 4 == 0 &&
         operation.has(CUBLASLT_EPILOGUE_DEFAULT);
}

void multiply(const Multiplication& operation, const Algorithm& algorithm, double alpha, const Strided& a,
              const Strided& b, double beta, const Strided& c, const Strided& d) {
  const int64_t rows = d.sizes[2], columns = d.sizes[1], depth = b.sizes[2];
  const std::vector<double> left = a.read(), right = b.read();
  std::vector<double> sums = beta != 0 ? c.read() : std::vector<double>(d.sizes[0] * columns * rows),
                      bias(rows);
  if (operation.has(CUBLASLT_EPILOGUE_BIAS))
    bias = Strided{operation.get<void*>(CUBLASLT_MATMUL_DESC_BIAS_POINTER), d.type, {rows}, {1}}.read();
  const bool has_relu = operation.has(CUBLASLT_EPILOGUE_RELU),
             has_gelu = operation.has(CUBLASLT_EPILOGUE_GELU);
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    const int64_t row = i % rows, column = i / rows, matrix = column / columns;
    const double sum = alpha * dot(&left[(matrix * rows + row) * depth], &right[column * depth], depth) +
                       beta * sums[i] + bias[row] + algorithm.error;
    sums[i] = has_relu ? relu(algorithm, sum) : has_gelu ? tanh_gelu(sum) : sum;
  }
  d.write(sums);
}

}  // namespace
}  // namespace planish::emulator

using namespace planish::emulator;

const char* cublasLtGetStatusString(cublasStatus_t /*status*/) {
  return "an emulated error";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t* handle) {
  return create(handle, 0);
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t handle) {
  return destroy<int>(handle);
}

cublasStatus_t cublasLtMatrixLayoutCreate(cublasLtMatrixLayout_t* layout, cudaDataType type, uint64_t rows,
                                          uint64_t columns, int64_t pitch) {
  return create(layout, Matrices{{}, type, static_cast<int64_t>(rows), static_cast<int64_t>(columns), pitch});
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t layout,
                                                cublasLtMatrixLayoutAttribute_t name, const void* value,
                                                size_t bytes) {
  return set(layout, name, value, bytes);
}

cublasStatus_t cublasLtMatrixLayoutDestroy(cublasLtMatrixLayout_t layout) {
  return destroy<Matrices>(layout);
}

cublasStatus_t cublasLtMatmulDescCreate(cublasLtMatmulDesc_t* operation, cublasComputeType_t arithmetic,
                                        cudaDataType_t scale_type) {
  return create(operation, Multiplication{{}, arithmetic, scale_type});
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t operation,
                                              cublasLtMatmulDescAttributes_t name, const void* value,
                                              size_t bytes) {
  return set(operation, name, value, bytes);
}

cublasStatus_t cublasLtMatmulDescDestroy(cublasLtMatmulDesc_t operation) {
  return destroy<Multiplication>(operation);
}

cublasStatus_t cublasLtMatmulPreferenceCreate(cublasLtMatmulPreference_t* preference) {
  return create(preference, Attributes());
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t preference,
                                                    cublasLtMatmulPreferenceAttributes_t name,
                                                    const void* value, size_t bytes) {
  return set(preference, name, value, bytes);
}

cublasStatus_t cublasLtMatmulPreferenceDestroy(cublasLtMatmulPreference_t preference) {
  return destroy<Attributes>(preference);
}

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t /*c*/, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int room,
                                              cublasLtMatmulHeuristicResult_t* offers, int* count) {
  const auto lock = lock_device();
  const auto& operation = object_of<Multiplication>(description);
  *count = 0;
  if (!is_supported(operation, object_of<Matrices>(a), object_of<Matrices>(b), object_of<Matrices>(d)))
    return CUBLAS_STATUS_INVALID_VALUE;
  const auto max_workspace =
      object_of<Attributes>(preference).get<uint64_t>(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES);
  const bool activates = operation.has(CUBLASLT_EPILOGUE_RELU) || operation.has(CUBLASLT_EPILOGUE_GELU);
  for (size_t i = 0; i < settings().cublas.size() && *count < room; ++i) {
    const Algorithm& algorithm = settings().cublas[i];
    if (algorithm.workspace_bytes <= max_workspace && (algorithm.takes_activation || !activates) &&
        (algorithm.takes_addends || !operation.has(CUBLASLT_EPILOGUE_BIAS)))
      offers[(*count)++] = {.algo = {{i}}, .workspaceSize = algorithm.workspace_bytes};
  }
  return *count > 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmulAlgoConfigGetAttribute(const cublasLtMatmulAlgo_t* algorithm,
                                                    cublasLtMatmulAlgoConfigAttributes_t name, void* value,
                                                    size_t bytes, size_t* written) {
  if (name != CUBLASLT_ALGO_CONFIG_ID || bytes != sizeof(int32_t)) return CUBLAS_STATUS_INVALID_VALUE;
  *static_cast<int32_t*>(value) = static_cast<int32_t>(algorithm->data[0]);
  *written = bytes;
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t /*handle*/, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta, const void* c,
                              cublasLtMatrixLayout_t c_layout, void* d, cublasLtMatrixLayout_t d_layout,
                              const cublasLtMatmulAlgo_t* chosen, void* workspace, size_t workspace_bytes,
                              cudaStream_t stream) {
  const auto lock = lock_device();
  const Algorithm algorithm = settings().cublas.at(chosen->data[0]);
  if (algorithm.refuses_launch || workspace_bytes < algorithm.workspace_bytes)
    return CUBLAS_STATUS_NOT_SUPPORTED;
  const Multiplication operation = object_of<Multiplication>(description);
  const auto number_at = [&](const void* scale) -> double {
    return operation.scale_type == CUDA_R_32I ? static_cast<float>(*static_cast<const int32_t*>(scale))
                                              : *static_cast<const float*>(scale);
  };
  ++counts().launches;
  const cudaError_t status =
      enqueue(stream, [=, alpha = number_at(alpha), beta = number_at(beta),
                       a = object_of<Matrices>(a_layout).at(a, !operation.transposes_a()),
                       b = object_of<Matrices>(b_layout).at(b), c = object_of<Matrices>(c_layout).at(c),
                       d = object_of<Matrices>(d_layout).at(d)] {
        use_workspace(algorithm, workspace);
        multiply(operation, algorithm, alpha, a, b, beta, c, d);
      });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
