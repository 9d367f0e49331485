#include "backends/cpu/gemm/epilogue.hpp"

namespace planish::cpu {

Epilogue::Epilogue(const PostOps& post_ops) : post_ops_(post_ops), clamp_(clamp_of(post_ops.activation)) {
  if (post_ops.has_activation() && post_ops.activation.function != "Clip"_fn)
    activate_ = map_kernels().find(post_ops.activation.function);
}

void Epilogue::finish(float* values, int64_t rows, int64_t columns, int64_t stride) const {
  if (activate_ == nullptr) return;
  if (columns == stride) columns *= std::exchange(rows, 1);
  for (; rows > 0; --rows, values += stride)
    activate_(post_ops_.activation, values, values, values, values, columns);
}

void Epilogue::multiply(Gemm& gemm) const {
  gemm.clamp = clamp_;
  {
    const FlushDenormals flush;
    gemm_kernels().multiply(gemm);
  }
  finish(gemm.c, gemm.m, gemm.n, gemm.c_stride);
}

}  // namespace planish::cpu
