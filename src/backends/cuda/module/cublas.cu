// MatMul on cuBLASLt.
#include <cublasLt.h>

#include <algorithm>
#include <numeric>
#include <vector>

#include "backends/cuda/module/routines.hpp"

namespace planish::cuda {
namespace {

// What NVIDIA recommends for Hopper. Each algorithm then says how much of it it needs.
constexpr uint64_t kMaxWorkspace = 32 << 20;
constexpr int64_t kAlignment = 256;

cudaDataType_t type_of(DType dtype) {
  if (dtype == DType::int8) return CUDA_R_8I;
  if (dtype == DType::int32) return CUDA_R_32I;
  return dtype == DType::float16 ? CUDA_R_16F : dtype == DType::bfloat16 ? CUDA_R_16BF : CUDA_R_32F;
}

int64_t size_of(DType dtype) {
  return dtype == DType::int8 ? 1 : dtype == DType::float16 || dtype == DType::bfloat16 ? 2 : 4;
}

template <class Object, class Attribute, class T>
void set(cublasStatus_t (*setter)(Object*, Attribute, const void*, size_t),
         const std::shared_ptr<Object>& object, Attribute attribute, T value) {
  check(setter(object.get(), attribute, &value, sizeof(value)), "describe a GEMM");
}

using Layout = Owned<cublasLtMatrixLayout_t>;
using Description = Owned<cublasLtMatmulDesc_t>;
using Preference = Owned<cublasLtMatmulPreference_t>;

Layout layout_of(const Gemm& gemm, const Gemm::Matrix& matrix, DType dtype) {
  cublasLtMatrixLayout_t made = nullptr;
  check(cublasLtMatrixLayoutCreate(&made, type_of(dtype), matrix.rows, matrix.columns, matrix.rows),
        "describe a matrix");
  const Layout layout = owned(made, cublasLtMatrixLayoutDestroy, "destroy a descriptor");
  if (gemm.batch > 1) {
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t{gemm.batch});
    set(cublasLtMatrixLayoutSetAttribute, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
        int64_t{matrix.batch_stride});
  }
  return layout;
}

uint32_t epilogue_of(const LibraryOptions& options) {
  const Function function = options.activation.function;
  const uint32_t bias = options.has_bias ? CUBLASLT_EPILOGUE_BIAS : 0;
  if (function == "GeluTanh"_fn) return CUBLASLT_EPILOGUE_GELU | bias;
  if (function == "Clip"_fn) return CUBLASLT_EPILOGUE_RELU | bias;
  return options.has_bias ? CUBLASLT_EPILOGUE_BIAS : CUBLASLT_EPILOGUE_DEFAULT;
}

Description description_of(const LibraryGemm& call) {
  const auto& [options, gemm] = call;
  const bool is_integral = gemm.dtype == DType::int8;
  const cublasComputeType_t arithmetic = is_integral           ? CUBLAS_COMPUTE_32I
                                         : options.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                               : CUBLAS_COMPUTE_32F;
  cublasLtMatmulDesc_t made = nullptr;
  check(cublasLtMatmulDescCreate(&made, arithmetic, is_integral ? CUDA_R_32I : CUDA_R_32F),
        "describe a GEMM");
  const Description description = owned(made, cublasLtMatmulDescDestroy, "destroy a descriptor");
  set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue_of(options));
  set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_TRANSA,
      int32_t{gemm.transposes_a ? CUBLAS_OP_T : CUBLAS_OP_N});
  // The heuristics read no bias, but take its alignment from its address.
  if (options.has_bias)
    set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
        reinterpret_cast<const void*>(kAlignment));
  return description;
}

Preference preference_for(const Gemm& gemm, uint64_t max_workspace) {
  cublasLtMatmulPreference_t made = nullptr;
  check(cublasLtMatmulPreferenceCreate(&made), "describe a GEMM");
  const Preference preference = owned(made, cublasLtMatmulPreferenceDestroy, "destroy a descriptor");
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    set(cublasLtMatmulPreferenceSetAttribute, preference, attribute, value);
  };
  const auto alignment_of = [&](const Gemm::Matrix& matrix, DType dtype) {
    return static_cast<uint32_t>(
        std::gcd(kAlignment, gemm.batch > 1 ? matrix.batch_stride * size_of(dtype) : 0));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, std::min(max_workspace, kMaxWorkspace));
  // The other schemes keep partial sums in the output's type.
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment_of(gemm.a, gemm.dtype));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment_of(gemm.b, gemm.dtype));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment_of(gemm.d, gemm.result_type));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment_of(gemm.d, gemm.result_type));
  return preference;
}

struct Layouts {
  explicit Layouts(const Gemm& gemm)
      : a(layout_of(gemm, gemm.a, gemm.dtype)),
        b(layout_of(gemm, gemm.b, gemm.dtype)),
        d(layout_of(gemm, gemm.d, gemm.result_type)) {}

  Layout a, b, d;
};

/// The heuristics do not see all that the launch does, such as the addresses.
bool is_refusal(cublasStatus_t status) {
  return status == CUBLAS_STATUS_NOT_SUPPORTED || status == CUBLAS_STATUS_INVALID_VALUE ||
         status == CUBLAS_STATUS_ARCH_MISMATCH;
}

std::string name_of(const cublasLtMatmulAlgo_t& algorithm) {
  int32_t id = 0;
  size_t written = 0;
  check(cublasLtMatmulAlgoConfigGetAttribute(&algorithm, CUBLASLT_ALGO_CONFIG_ID, &id, sizeof(id), &written),
        "name an algorithm");
  return "algorithm " + std::to_string(id);
}

}  // namespace

void check_description(const LibraryGemm& call) {
  description_of(call);
  preference_for(call.gemm, kMaxWorkspace);
  const Layouts layouts(call.gemm);
}

CublasHandle open_cublas() {
  cublasLtHandle_t handle = nullptr;
  check(cublasLtCreate(&handle), "start");
  return owned(handle, cublasLtDestroy, "stop");
}

Routine prepare_call(const CublasHandle& handle, const LibraryGemm& call, const AlgorithmChoice& choice,
                     const cudaStream_t& stream) {
  if (choice.is_fallback) return {};
  const Description description = description_of(call);
  const Layouts layouts(call.gemm);

  std::vector<cublasLtMatmulHeuristicResult_t> offers(choice.rank + 1);
  int count = 0;
  const cublasStatus_t found = cublasLtMatmulAlgoGetHeuristic(
      handle.get(), description.get(), layouts.a.get(), layouts.b.get(), layouts.d.get(), layouts.d.get(),
      preference_for(call.gemm, choice.max_workspace).get(), static_cast<int>(offers.size()), offers.data(),
      &count);
  if (is_refusal(found)) return {};
  check(found, "choose an algorithm");
  const cublasLtMatmulHeuristicResult_t offer = offers.back();
  if (static_cast<size_t>(count) < offers.size() || offer.state != CUBLAS_STATUS_SUCCESS) return {};

  const auto launch = [=, &stream](const Operands& operands) {
    const auto& [options, gemm] = call;
    if (options.has_bias)
      set(cublasLtMatmulDescSetAttribute, description, CUBLASLT_MATMUL_DESC_BIAS_POINTER,
          operands.inputs[kBias]);
    const auto multiply = [&](auto alpha, decltype(alpha) beta) {
      return cublasLtMatmul(handle.get(), description.get(), &alpha, operands.inputs[kWeights],
                            layouts.a.get(), operands.inputs[kData], layouts.b.get(), &beta,
                            options.has_residual ? operands.inputs[kResidual] : operands.output,
                            layouts.d.get(), operands.output, layouts.d.get(), &offer.algo,
                            operands.workspace, offer.workspaceSize, stream);
    };
    const cublasStatus_t status = gemm.dtype == DType::int8
                                      ? multiply(int32_t{1}, 0)
                                      : multiply(gemm.scale, options.has_residual ? 1 : 0);
    if (is_refusal(status)) return false;
    check(status, "multiply");
    return true;
  };
  return {launch, offer.workspaceSize, name_of(offer.algo)};
}

}  // namespace planish::cuda
