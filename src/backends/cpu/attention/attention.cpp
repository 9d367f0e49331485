// Chooses the method for an attention.
#include "backends/cpu/attention/methods.hpp"
#include "ops/transformer/rotate.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

Call bind_attention(const BindRequest& request) {
  const AttentionLayout layout(request, ops::kAttention.params(request.node));
  const auto is_plain = [&](InputRef input) {
    return request.input_type(input) == DType::float32 && request.cache_type(input) == DType::undefined;
  };
  const AttentionParams& params = layout.params;
  if (layout.out.rows <= kMaxDecodedQueries) return bind_decoding_attention(request, layout);
  const bool can_pack =
      !params.has_key_ranges() && is_plain(params.keys.values) && is_plain(params.values.values);
  return can_pack ? bind_packed_attention(request, layout) : bind_tiled_attention(request, layout);
}

}  // namespace

AttentionLayout::AttentionLayout(const BindRequest& request, const AttentionParams& given) : params(given) {
  const Ints undo = inverse_permutation(params.result_permutation);
  stack = permuted(request.output_shape(), undo);
  stack.resize(stack.size() - 2);
  key_stack = stack;
  if (params.group > 1) key_stack.back() /= params.group;
  q = Matrices(request.input_shape(params.queries.values), params.queries.permutation, stack,
               params.queries.part);
  if (params.mask) mask = Matrices(request.input_shape(params.mask), {}, stack);
  out = Matrices(request.output_shape(), undo, stack);
  heads = element_count(stack);
  heads_each = product(stack, std::min<size_t>(stack.size(), 1), stack.size());
  keys = permuted(request.input_shape(params.values.values), params.values.permutation).end()[-2];
  const int64_t sequences = stack.empty() ? 1 : stack[0];
  live_queries = LiveSpans(request, params.live_queries, sequences, out.rows);
  live_keys = LiveSpans(request, params.live_keys, sequences, keys);
}

StepKinds attention_steps() {
  return {{ops::kAttention, bind_attention, infer_mixed_attention},
          {ops::kAppend, bind_append, infer_append},
          {kRotate, bind_rotate}};
}

}  // namespace planish::cpu
