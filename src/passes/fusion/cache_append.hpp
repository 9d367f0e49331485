// The growth of a decoder's cache as one operator of a backend, so that a context can have it done in place.
#pragma once

#include "passes/fusion/attention.hpp"

namespace planish {

/// A decoder's keys or values, [..., tokens, size], followed by new ones.
struct AppendParams {
  StridedInput fresh;
  InputRef past{};
  /// As `appended` has them. Without them all of the past is kept, as by Concat.
  InputRef kept{}, min_capacity{};
  PLANISH_FIELDS(fresh, past, kept, min_capacity)
};

void infer_append(InferContext& ctx);

/// Of an AppendToCache, or of a Concat that makes an output of the graph by adding rows to an input.
std::optional<AppendParams> match_append(const Builder& builder, const Node& node);

/// Whether attention reads it as it is stored, or, for keys, with only its last two axes swapped.
bool has_heads_in_order(const StridedInput& input, bool is_transposed);

/// What a node can do with an input that is a `KvCache`.
enum class CacheUse : uint8_t { none, reads, extends };

/// For a backend whose operators these are.
CacheUse cache_use(const Node& node, size_t input, BackendOp<AppendParams> append_op,
                   BackendOp<AttentionParams> attention_op);

}  // namespace planish
