// MatMul on cuBLASLt.
#include <cublasLt.h>

#include <numeric>
#include <vector>

#include "backends/cuda/module/routines.hpp"

namespace planish::cuda {
namespace {

// What NVIDIA recommends for Hopper. Each algorithm then says how much of it it needs.
constexpr uint64_t kMaxWorkspace = 32 << 20;
constexpr int64_t kAlignment = 256;

cudaDataType_t type_of(DType dtype) {
  return dtype == DType::float16 ? CUDA_R_16F : dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

template <class Object, class Attribute, class T>
void set(cublasStatus_t (*setter)(Object*, Attribute, const void*, size_t),
         const std::shared_ptr<Object>& object, Attribute attribute, T value) {
  check(setter(object.get(), attribute, &value, sizeof(value)), "describe a product");
}

using Layout = Owned<cublasLtMatrixLayout_t>;
using Description = Owned<cublasLtMatmulDesc_t>;
using Preference = Owned<cublasLtMatmulPreference_t>;

Layout layout_of(const LibraryMatMul& product, const LibraryMatMul::Matrix& matrix) {
  cublasLtMatrixLayout_t made = nullptr;
  check(cublasLtMatrixLayoutCreate(&made, type_of(product.options.dtype), matrix.rows, matrix.columns,
                                   matrix.rows),
        "describe a matrix");
  const Layout layout = owned(made, cublasLtMatrixLayoutDestroy, "destroy a descriptor");
  if (product.batch > 1) {
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t{product.batch});
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        int64_t{matrix.batch_stride});
  }
  return layout;
}

cublasLtEpilogue_t epilogue_of(const LibraryOptions& options) {
  if (options.activation == "GeluTanh"_fn)
    return options.has_bias ? CUBLASLT_EPILOGUE_GELU_BIAS : CUBLASLT_EPILOGUE_GELU;
  return options.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

Description description_of(const LibraryOptions& options) {
  cublasLtMatmulDesc_t made = nullptr;
  check(cublasLtMatmulDescCreate(
            &made, options.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F, CUDA_R_32F),
        "describe a product");
  const Description description = owned(made, cublasLtMatmulDescDestroy, "destroy a descriptor");
  set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_EPILOGUE,
      uint32_t{epilogue_of(options)});
  // The heuristics read no bias, but take its alignment from its address.
  if (options.has_bias)
    set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        reinterpret_cast<const void*>(kAlignment));
  return description;
}

Preference preference_for(const LibraryMatMul& product) {
  cublasLtMatmulPreference_t made = nullptr;
  check(cublasLtMatmulPreferenceCreate(&made), "describe a product");
  const Preference preference = owned(made, cublasLtMatmulPreferenceDestroy, "destroy a descriptor");
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  const auto alignment_of = [&](const LibraryMatMul::Matrix& matrix) {
    const int64_t size = product.options.dtype == DType::float32 ? 4 : 2;
    return static_cast<uint32_t>(std::gcd(kAlignment, product.batch > 1 ? matrix.batch_stride * size : 0));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMaxWorkspace);
  // The other schemes keep partial sums in the output's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(product.a));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(product.b));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(product.d));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(product.d));
  return preference;
}

}  // namespace

void check_description(const LibraryMatMul& product) {
  description_of(product.options);
  preference_for(product);
  for (const LibraryMatMul::Matrix& matrix : {product.a, product.b, product.d}) layout_of(product, matrix);
}

CublasHandle open_cublas() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "start");
  return owned(handle, cublasLtDestroy, "stop");
}

Routine prepare_product(const CublasHandle& handle, const LibraryMatMul& product, size_t choice,
                        const cudaStream_t& stream) {
  const LibraryOptions options = product.options;
  const Description description = description_of(options);
  const Layout a = layout_of(product, product.a), b = layout_of(product, product.b),
               d = layout_of(product, product.d);

  std::vector<cublasLtMatmulHeuristicResult_t> offers(choice + 1);
  int count = 0;
  const cublasStatus_t status = cublasLtMatmulAlgoGetHeuristic(
      handle.get(), description.get(), a.get(), b.get(), d.get(), d.get(), preference_for(product).get(),
      static_cast<int>(offers.size()), offers.data(), &count);
  if (status == CUBLAS_STATUS_NOT_SUPPORTED) return {};
  check(status, "choose an algorithm");
  const cublasLtMatmulHeuristicResult_t offer = offers.back();
  if (static_cast<size_t>(count) < offers.size() || offer.state != CUBLAS_STATUS_SUCCESS) return {};

  const float alpha = product.scale;
  const auto launch = [=, &stream](const Operands& operands) {
    if (options.has_bias)
      set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          operands.inputs[kBias]);
    const float beta = options.has_residual ? 1 : 0;
    check(cublasLtMatmul(handle.get(), description.get(), &alpha, operands.inputs[kWeights], a.get(),
                         operands.inputs[kData], b.get(), &beta,
                         options.has_residual ? operands.inputs[kResidual] : operands.output, d.get(),
                         operands.output, d.get(), &offer.algo, operands.workspace, offer.workspaceSize,
                         stream),
          "multiply");
  };
  return {launch, offer.workspaceSize};
}

}  // namespace planish::cuda
