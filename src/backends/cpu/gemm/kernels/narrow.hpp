// Kernels for weights of 16 bits and fewer. Those that take a `Gemm` are given their weights apart, and
// ignore its `b`.
#pragma once

#include "backends/cpu/gemm/kernels/fp32.hpp"
#include "planish/tensor.hpp"

namespace planish::cpu {

/// For float16, or for bfloat16.
struct Float16Format {
  void (*widen)(const uint16_t* from, float* to, int64_t count);
  /// Rounds to nearest even.
  void (*narrow)(const float* from, uint16_t* to, int64_t count);
  /// Passes over the panels once for each row of `a`, so it suits a few.
  void (*multiply_rows)(const Gemm&, const uint16_t* b);
};

struct Float16Kernels {
  Float16Format float16;
  Float16Format bfloat16;
};

/// Operands whose every word holds two bfloat16 that are neighbours in depth.
struct PackedBf16 {
  /// Rows of `count` words. A whole tile of rows may be read from each one on.
  const uint32_t* a = nullptr;
  const uint32_t* b = nullptr;
  int64_t panel_stride = 0;
  int64_t count = 0;
  /// If set, these take the place of the `Gemm`'s own, whose columns must then be whole panels.
  uint16_t* c = nullptr;
  const uint16_t* residual = nullptr;
};

/// Lays out a slice of the depth of a GEMM's left side, as bfloat16 rows of an even length.
template <class T>
struct Bf16Rows {
  int64_t rows = 0;
  /// As in `Gemm`.
  int64_t depth = 0;
  const T* a = nullptr;
  int64_t a_stride = 0;
  const T* const* indirection = nullptr;
  int64_t first = 0, count = 0;
  /// `kPanel` more values may be written.
  uint16_t* out = nullptr;
};

struct Bf16Kernels {
  /// Rounds to nearest even. A denormal may become zero, as it does in the product.
  void (*round_rows)(const Bf16Rows<float>&);
  void (*copy_rows)(const Bf16Rows<uint16_t>&);
  /// From `depth` rows of a float32 panel.
  void (*pack_panel)(const float* panel, int64_t depth, int32_t* out);

  using Multiply = void (*)(const Gemm&, const PackedBf16&);
  /// On the processor's bf16 dot product; null if it has none.
  Multiply dot;
  /// The same products on float32 multiply-adds.
  Multiply emulated;
  /// On Arm's matrix instructions; null without them.
  Multiply matrix = nullptr;
};

/// The most codes of a column that are summed before their scale is applied. So many products of a nibble and
/// a byte, taken in two halves, just fit 16 bits.
inline constexpr int64_t kLongestGroup = 32;

/// How a column of quantised weights is cut: into blocks that share a scale, those into groups, and those
/// into words, with zeros for padding. Each byte of a word holds one 8-bit code; or two of 4 bits, which lie
/// four apart in depth.
struct BlockLayout {
  BlockLayout() = default;
  BlockLayout(int64_t code_bits, int64_t column_depth, int64_t block_size)
      : bits(code_bits),
        depth(column_depth),
        block(block_size < depth ? block_size : depth),
        blocks((depth + block - 1) / block),
        group(block < kLongestGroup ? (block + 7) / 8 * 8 : kLongestGroup),
        groups_per_block((block + group - 1) / group) {}

  int64_t groups() const { return blocks * groups_per_block; }
  int64_t words_per_group() const { return group * bits / 32; }
  int64_t words_per_block() const { return groups_per_block * words_per_group(); }
  int64_t words() const { return blocks * words_per_block(); }
  bool can_unpack() const { return bits == 4 && group == kLongestGroup; }
  /// For two panels: a byte for each code, and a scale and a zero for each group.
  int64_t unpacked_bytes() const { return 2 * kPanel * groups() * (kLongestGroup + 8); }
  /// Where in its word code `i` of a block starts.
  int shift_of(int64_t i) const { return static_cast<int>((i & 3) * 8 + (bits == 4 ? i & 4 : 0)); }

  /// 4 or 8.
  int64_t bits = 0;
  int64_t depth = 0;
  int64_t block = 0;
  int64_t blocks = 0;
  int64_t group = 0;
  int64_t groups_per_block = 0;
};

/// Weights (code - zero) * scale, in panels.
struct BlockWeights {
  BlockLayout layout;
  /// [panels][words][kPanel].
  const uint32_t* codes = nullptr;
  /// These are [panels][blocks][kPanel]. Without either kind of zeros, all are `common_zero`.
  const void* scales = nullptr;
  /// float32, float16 or bfloat16.
  DType scale_type = DType::float32;
  const uint8_t* whole_zeros = nullptr;
  const float* fractional_zeros = nullptr;
  float common_zero = 0;
};

/// What a group of the left side is multiplied by if it is rounded, and the sum that its zero is applied to.
struct GroupFactors {
  float scale;
  float sum;
};

/// Rows of the left side, padded as the columns of the weights are. Each has room for a group more.
struct BlockRows {
  /// Whether the values are int8, or else floats.
  bool is_rounded = false;
  std::byte* values = nullptr;
  int64_t row_bytes = 0;
  /// [rows][groups].
  GroupFactors* factors = nullptr;
};

struct BlockKernels {
  /// Fills the first row. False if it has a value too large for `multiply`, or NaN.
  bool (*prepare)(const BlockLayout&, const float* x, const BlockRows&);
  void (*multiply)(const Gemm&, const BlockRows&, const BlockWeights&, int64_t first_panel);
  /// Gives the same bits for many rounded rows, if the layout `can_unpack`. It unpacks each few panels once,
  /// into `unpacked_bytes` of scratch memory.
  void (*multiply_unpacked)(const Gemm&, const BlockRows&, const BlockWeights&, int64_t first_panel,
                            std::byte* scratch);
  /// `count` rows of a panel, as floats.
  void (*widen)(const BlockWeights&, int64_t panel, int64_t first, int64_t count, float* out);
};

const Float16Kernels& float16_kernels();
/// Null unless the type is float16 or bfloat16.
inline const Float16Format* float16_format(DType dtype) {
  if (dtype == DType::float16) return &float16_kernels().float16;
  return dtype == DType::bfloat16 ? &float16_kernels().bfloat16 : nullptr;
}
const Bf16Kernels& bf16_kernels();
const BlockKernels& block_kernels();

}  // namespace planish::cpu
