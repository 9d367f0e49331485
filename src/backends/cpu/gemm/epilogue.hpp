#pragma once

#include "backends/cpu/simd/layout.hpp"
#include "backends/cpu/tasks.hpp"
#include "graph/operator.hpp"

namespace planish::cpu {

/// What follows a product while its results are still in cache: activation(product + bias + residual).
struct Epilogue {
  /// Positions of the optional inputs. The bias has `padded_bias_size` values; the residual has the result's
  /// shape.
  static constexpr size_t kBias = 2;
  static constexpr size_t kResidual = 3;

  Epilogue() = default;
  /// A node with several products tells their attributes apart by `prefix`.
  explicit Epilogue(const Attributes& attrs, const std::string& prefix = {});

  static bool has_activation(const Attributes& attrs) { return attrs.has("activation"); }
  static void set_activation(Attributes& attrs, const Operation& operation);
  /// Sets output 0, checking the residual against it.
  static void set_shape(InferContext& ctx, Dims shape, size_t residual_input = kResidual);
  /// Lets the result take the residual's place.
  static Call in_place(Call call, const BindRequest& request, size_t residual_input = kResidual);

  static const float* optional_input(const Frame& frame, size_t index, size_t input_count, int64_t offset) {
    return index < input_count && frame.inputs[index] != nullptr ? frame.input(index) + offset : nullptr;
  }

  /// Applies the activation, unless that is the clamp, which kernels apply themselves.
  void finish(float* values, int64_t rows, int64_t columns, int64_t stride) const;
  /// One block of a product, whole.
  void multiply(Gemm& gemm) const;
  /// The same where `kernel()` computes it.
  template <class Kernel>
  void multiply(Gemm& gemm, const Kernel& kernel) const {
    gemm.clamp = clamp;
    {
      const FlushDenormals flush;
      kernel();
    }
    finish(gemm.c, gemm.m, gemm.n, gemm.c_stride);
  }

  Clamp clamp;
  Operation activation;
};

/// Whole vectors may be read from anywhere among the first `columns`.
inline int64_t padded_bias_size(int64_t columns) {
  return round_up(columns, kPanel) + kPanel;
}

}  // namespace planish::cpu
