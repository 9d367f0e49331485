// Packs weights of a few bits as `BlockWeights` has them.
#include <algorithm>
#include <cstring>

#include "backends/cpu/gemm/kernels/narrow.hpp"
#include "backends/cpu/gemm/micro_kernel.hpp"
#include "backends/cpu/gemm/precision.hpp"
#include "backends/cpu/steps.hpp"
#include "base/convert.hpp"
#include "ops/quantised/block_matmul.hpp"

namespace planish::cpu {
namespace {

/// Eight nibbles in order become the first four in the low halves of the bytes, and the others in the high.
uint32_t interleaved(uint32_t word) {
  const auto exchange = [&](uint32_t mask, int distance) {
    const uint32_t difference = (word ^ word >> distance) & mask;
    word ^= difference | difference << distance;
  };
  exchange(0x0000FF00, 8);
  exchange(0x00F000F0, 4);
  return word;
}

/// The columns of one matrix or of several, whose tensors are [columns, ...] or [groups, columns, ...]. Each
/// matrix starts a panel.
struct PanelColumns {
  explicit PanelColumns(const Tensor& values) : each(values.dim(-2)), count(values.size() / values.dim(-1)) {}

  int64_t panels() const { return count / each * ceil_div(each, kPanel); }
  int64_t padded(int64_t column) const { return column / each * round_up(each, kPanel) + column % each; }

  int64_t each;
  int64_t count;
};

Tensor packed_codes(WeightStore& store, const Tensor& codes, int64_t bits, const BlockLayout& layout) {
  const PanelColumns columns(codes);
  Tensor packed = store.allocate({columns.panels(), layout.words(), kPanel}, DType::uint32);
  std::ranges::fill(packed.values<uint32_t>(), 0);
  const int64_t per_word = 32 / layout.bits;
  const bool has_whole_words = bits == layout.bits && layout.block % per_word == 0;
  for (int64_t column = 0; column < columns.count; ++column) {
    const uint8_t* const stream = codes.data<uint8_t>() + column * codes.dim(-1);
    const int64_t place = columns.padded(column);
    uint32_t* out = packed.data<uint32_t>() + place / kPanel * layout.words() * kPanel + place % kPanel;
    for (int64_t first = 0; first < layout.depth; first += layout.block) {
      const int64_t count = std::min(layout.block, layout.depth - first);
      const uint8_t* bytes = stream + first * bits / 8;
      uint32_t* word = out;
      int64_t i = 0;
      for (; has_whole_words && i + per_word <= count; i += per_word, bytes += 4, word += kPanel) {
        uint32_t stored = 0;
        std::memcpy(&stored, bytes, sizeof stored);
        *word = bits == 4 ? interleaved(stored) : stored;
      }
      for (; i < count; ++i)
        out[i / per_word * kPanel] |= code_at(stream, bits, first + i) << layout.shift_of(i);
      out += layout.words_per_block() * kPanel;
    }
  }
  return packed;
}

/// From a value for each block of each column.
Tensor in_panels(WeightStore& store, const Tensor& values) {
  const PanelColumns columns(values);
  const int64_t blocks = values.dim(-1);
  Tensor packed = store.allocate({columns.panels(), blocks, kPanel}, values.dtype());
  std::memset(packed.raw(), 0, packed.byte_size());
  for (int64_t column = 0, width = 0; column < columns.count; column += width) {
    width = std::min(kPanel, columns.each - column % columns.each);
    strided_copy(values.dtype(), Ints{blocks, width}, element_at(values, column * blocks), Ints{1, blocks},
                 element_at(packed, columns.padded(column) * blocks), Ints{kPanel, 1});
  }
  return packed;
}

/// Scales are a fifth of the bytes at 4 bits, and those of a model that was trained in 16 bits fit 16 too.
Tensor narrowest_exact(const Tensor& scales) {
  for (const DType dtype : {DType::bfloat16, DType::float16}) {
    Tensor narrow(dtype, scales.shape());
    auto* const bits = static_cast<uint16_t*>(narrow.raw());
    float16_format(dtype)->narrow(scales.data<float>(), bits, scales.size());
    std::vector<float> back(scales.size());
    float16_format(dtype)->widen(bits, back.data(), scales.size());
    if (std::ranges::equal(back, scales.values<float>())) return narrow;
  }
  return scales;
}

}  // namespace

Ids lower_block_matmul(Builder& builder, const Node& node, Packing& packing) {
  const bool is_grouped = node.is(kGroupedBlockMatMul);
  if (!is_grouped && !node.is(kBlockMatMul)) return {};
  Ids stored(node.inputs.begin() + 1, node.inputs.end());
  if (is_grouped) stored.erase(stored.begin() + 1);
  const auto has_values = [&](ValueId id) {
    return builder.constant(id) != nullptr && builder.constant(id)->size() > 0;
  };
  if (!std::ranges::all_of(stored, has_values)) return {};
  const Tensor& codes = *builder.constant(stored[0]);
  const int64_t bits = node.attrs.get_int("bits");
  const BlockLayout layout(std::max<int64_t>(bits, 4), node.attrs.get_int("K"),
                           node.attrs.get_int("block_size"));
  BlockQuantisation blocks{
      .bits = layout.bits,
      .block_size = layout.block,
      .common_zero = static_cast<float>(1 << (bits - 1)),
      .may_round = node.attrs.get_bool("may_round") && !packing.options.precision.demands_fp32(node)};
  const ValueId packed = builder.add_constant(packed_codes(packing.store, codes, bits, layout));
  blocks.scales =
      builder.add_constant(in_panels(packing.store, narrowest_exact(*builder.constant(stored[1]))));
  if (stored.size() > 2) {
    const Tensor* const given = builder.constant(stored[2]);
    const Tensor zeros = converted(*given, DType::float32);
    blocks.common_zero = *zeros.data<float>();
    if (std::ranges::count(zeros.values<float>(), blocks.common_zero) < zeros.size())
      blocks.zeros =
          builder.add_constant(in_panels(packing.store, given->dtype() == DType::uint8 ? *given : zeros));
  }
  const PackedWeights weights{std::string(kBlockFormat.name), packed, layout.depth, codes.dim(-2), blocks};
  return is_grouped ? ops::kGroupedGemm.emit(builder, {node.inputs[0], weights, node.inputs[2], codes.dim(0)})
                    : ops::kGemm.emit(builder, {node.inputs[0], weights});
}

}  // namespace planish::cpu
