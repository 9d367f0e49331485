// A MatMul with weights of a few bits, which backends can keep packed.
#pragma once

#include "ops/registry.hpp"

namespace planish {

/// float32 x[..., k] times the weights (code - zero) * scale, which are given column by column.
///
/// Codes are uint8 [n, bytes]: a stream of `bits` (2, 4 or 8) each, lowest first. Scales are float32
/// [n, blocks], one for each `block_size` codes. Zeros are laid out likewise, as uint8 or float32; without
/// them, zero is the middle code. `may_round` lets a backend round x to eight bits.
inline constexpr std::string_view kBlockMatMul = "planish::BlockMatMul";

/// GroupedMatMul with such weights, whose tensors have a leading axis for the groups. Its inputs are x[rows,
/// k], the codes, int64 choices [rows, count], the scales and the zeros, and its result is [rows, count, n].
inline constexpr std::string_view kGroupedBlockMatMul = "planish::GroupedBlockMatMul";

OpDef block_matmul_operator();
OpDef grouped_block_matmul_operator();

/// Code `index` of a stream.
inline uint32_t code_at(const uint8_t* stream, int64_t bits, int64_t index) {
  return stream[index * bits / 8] >> (index * bits % 8) & ((1U << bits) - 1);
}

/// The low four bits of each byte, two to a byte along the last axis.
Tensor packed_nibbles(const Tensor& bytes);

}  // namespace planish
