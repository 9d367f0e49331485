// Attention for a decoder's few queries. Tiles of those would leave most of a GPU idle, so the keys are split
// among blocks too.
#pragma once

#include "backends/cuda/kernels/attention/head.hpp"

namespace planish::cuda {

/// A thread for each key.
inline constexpr uint32_t kChunkThreads = SplitAttention::kChunkKeys;
static_assert(kChunkThreads >= Attention::kMaxDepth, "a thread also takes each column");

struct ChunkMemory {
  BlockTeam::Memory team;
  float query[Attention::kMaxDepth];
  float weights[kChunkThreads];
  Vector sums[kChunkThreads];
};

PLANISH_ANYWHERE uint32_t query_count(const Attention& attention) {
  return attention.grid.count * attention.matrices[Attention::kResult].rows;
}

PLANISH_DEVICE void attend_to_chunk(const SplitAttention& split, const Operands& operands) {
  const Attention& attention = split.attention;
  ChunkMemory& memory = shared_memory_as<ChunkMemory>();
  const BlockTeam team;
  const int32_t rank = team.rank, queries = attention.matrices[Attention::kResult].rows;
  const Head head(attention, operands, blockIdx.x / split.chunks / queries);
  const int32_t query = blockIdx.x / split.chunks % queries;
  const int32_t first_key = blockIdx.x % split.chunks * kChunkThreads, key = first_key + rank;

  if (rank < Attention::kMaxDepth) memory.query[rank] = head.queries.read<1>(query, rank).lanes[0];
  __syncthreads();
  const KeySpan visible = head.visible_keys(query);
  float score = 0;
  for (int32_t column = 0; visible.contains(key) && column < head.keys.layout.columns; column += kVector) {
    const Vector values = head.keys.read<kVector>(key, column);
    for (int i = 0; i < kVector; ++i) score += memory.query[column + i] * values.lanes[i];
  }
  score =
      visible.contains(key) ? score * attention.scale + head.mask.read<1>(query, key).lanes[0] : -INFINITY;
  const float peak = team.combine(score, Largest());
  memory.weights[rank] = softmax_weight(score, peak);
  // Its barriers also let every thread see the weights.
  const float total = team.combine(memory.weights[rank], Sum());

  // The threads form groups that each span a row of the values, and take turns at the rows.
  const int32_t depth = head.values.layout.columns;
  const int32_t vectors = (depth + kVector - 1) / kVector, groups = kChunkThreads / vectors;
  Vector sums{};
  for (int32_t row = rank / vectors; rank < groups * vectors && row < SplitAttention::kChunkKeys;
       row += groups) {
    if (!visible.contains(first_key + row)) continue;
    const Vector values = head.values.read<kVector>(first_key + row, rank % vectors * kVector);
    for (int i = 0; i < kVector; ++i) sums.lanes[i] += memory.weights[row] * values.lanes[i];
  }
  memory.sums[rank] = sums;
  __syncthreads();
  if (rank >= depth) return;
  float sum = 0;
  for (int32_t group = 0; group < groups; ++group)
    sum += memory.sums[group * vectors + rank / kVector].lanes[rank % kVector];
  if (split.chunks == 1)
    return head.result.write(query, rank, Pack<float, 1>{{weighted_mean(attention, sum, total)}});
  float* const record = static_cast<float*>(operands.output) + blockIdx.x * (SplitAttention::kSums + depth);
  record[SplitAttention::kSums + rank] = sum;
  if (rank == 0) record[SplitAttention::kPeak] = peak, record[SplitAttention::kTotal] = total;
}

PLANISH_ANYWHERE uint32_t item_count(const MergeChunks& merge) {
  return query_count(merge.split.attention) * merge.split.attention.matrices[Attention::kResult].columns;
}

PLANISH_DEVICE void compute(const MergeChunks& merge, const Operands& operands, uint32_t item) {
  const auto& [attention, chunks] = merge.split;
  const Attention::Matrix& layout = attention.matrices[Attention::kResult];
  const uint32_t query = item / layout.columns, column = item % layout.columns;
  const uint32_t pitch = SplitAttention::kSums + layout.columns;
  const float* const first = static_cast<const float*>(operands.inputs[0]) + query * chunks * pitch;
  const float* const end = first + chunks * pitch;
  float peak = -INFINITY, total = 0, sum = 0;
  for (const float* record = first; record != end; record += pitch)
    peak = larger(peak, record[SplitAttention::kPeak]);
  for (const float* record = first; record != end; record += pitch) {
    const float decay = softmax_weight(record[SplitAttention::kPeak], peak);
    total += decay * record[SplitAttention::kTotal];
    sum += decay * record[SplitAttention::kSums + column];
  }
  HeadMatrix(attention, Attention::kResult, operands.output, query / layout.rows)
      .write(query % layout.rows, column, Pack<float, 1>{{weighted_mean(attention, sum, total)}});
}

}  // namespace planish::cuda
