// What cuBLASLt and cuDNN can be asked to do, as plain data.
#pragma once

#include <variant>

#include "backends/cuda/kernels/work.hpp"

namespace planish::cuda {

/// What a library is to add and apply to its sums, and how it may multiply.
struct LibraryOptions {
  bool has_bias = false;
  bool has_residual = false;
  /// Identity, Clip from 0 up, or GeluTanh. cuDNN also takes Gelu, and a Clip with an upper bound.
  Operation activation{};
  bool allows_tf32 = false;
  bool operator==(const LibraryOptions&) const = default;
};

/// For cuBLASLt. The bias runs down D's columns. It and the residual have D's type.
struct LibraryGemm {
  LibraryOptions options{};
  Gemm gemm{};
  bool operator==(const LibraryGemm&) const = default;
};

/// A tensor in cuDNN's terms.
struct LibraryLayout {
  int64_t sizes[5]{};
  int64_t strides[5]{};
  bool operator==(const LibraryLayout&) const = default;
};

/// For cuDNN. Sizes are listed as batch, channels and then space, whatever the strides.
struct LibraryConvolution {
  LibraryOptions options{};
  DType dtype = DType::undefined;
  /// 2 or 3.
  int64_t spatial_rank = 2;
  LibraryLayout image{}, weights{}, bias{}, result{};
  int64_t strides[3]{}, dilations[3]{}, pads[3]{}, end_pads[3]{};
  bool operator==(const LibraryConvolution&) const = default;
};

/// For cuDNN: attention without a mask. Sizes are listed as batch, heads, tokens and depth.
struct LibraryAttention {
  DType dtype = DType::undefined;
  LibraryLayout queries{}, keys{}, values{}, result{};
  float scale = 1;
  bool operator==(const LibraryAttention&) const = default;
};

using LibraryCall = std::variant<LibraryGemm, LibraryConvolution, LibraryAttention>;

/// Null for attention.
inline const LibraryOptions* options_of(const LibraryCall& call) {
  if (const auto* gemm = std::get_if<LibraryGemm>(&call)) return &gemm->options;
  if (const auto* convolution = std::get_if<LibraryConvolution>(&call)) return &convolution->options;
  return nullptr;
}

/// Which of a library's algorithms to take.
struct AlgorithmChoice {
  /// Its place among those that suit, in the order in which the library suggests them.
  size_t rank = 0;
  size_t max_workspace = SIZE_MAX;
  /// cuDNN compiles some of its engines for each new shape, which takes about a second.
  bool may_compile = false;
  /// Whether to look among cuDNN's fallback engines, which take nearly anything, but slowly.
  bool is_fallback = false;
  bool operator==(const AlgorithmChoice&) const = default;
};

}  // namespace planish::cuda
