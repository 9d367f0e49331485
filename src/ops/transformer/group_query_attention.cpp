// ONNX Runtime's GroupQueryAttention, whose cache may grow, be of a fixed capacity or slide, and whose
// batch entries may hold different numbers of tokens.
#include <algorithm>

#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"
#include "ops/transformer/cache.hpp"
#include "ops/transformer/rotate.hpp"

namespace planish {
namespace {

/// The queries, keys and values as [batch, length, heads, size]. They may all come in the first input.
std::vector<Term> by_head(const Attributes& attrs, Term q, Term k, Term v) {
  const int64_t heads = attrs.get_int("num_heads"), key_heads = attrs.get_int("kv_num_heads");
  if (k) return {view_heads(q, heads), view_heads(k, key_heads), view_heads(v, key_heads)};
  const Term all = view_heads(q, (Dim(heads) + Dim(key_heads) * 2).value());
  return all.split(2, {q.ints({heads}), q.ints({key_heads}), q.ints({key_heads})});
}

Term normalised(const Attributes& attrs, std::string_view epsilon_name, Term x, Term weight) {
  const float epsilon = attrs.get_float(epsilon_name, attrs.get_float("qk_norm_epsilon", 1e-6F));
  return weight ? x.op("RMSNormalization", {weight}, {{"epsilon", epsilon}}) : x;
}

/// [batch, length, 1]. A first prompt runs on from the first position given, whatever the others are.
Term token_positions(Term given, Term first_positions, Term length, Term total_length) {
  if (!given) return (first_positions.reshape({-1, 1}) + count_up(length)).unsqueeze({2});
  const Term from_first = given.reshape({-1}).pick(0, 0) + count_up(length);
  return where(length.op("Equal", {total_length}), from_first, given.slice(1, given.ints({0}), length))
      .unsqueeze({2});
}

/// Where tokens lie in the cache: at their positions, less those that a sliding cache has dropped.
class CacheRows {
 public:
  /// Each entry has `before` tokens at the start of the step, and `after` at its end.
  CacheRows(const Attributes& attrs, Term past, Term before, Term after) : before_(before) {
    if (!attrs.get_bool("sliding_window_cache")) return;
    require(static_cast<bool>(past), "sliding_window_cache needs past_key and past_value");
    capacity_ = past.size(2);
    dropped_ = evicted_count(before, capacity_, attrs.get_int("local_window_size", -1));
    dropping_ = evicted_count(after, capacity_, attrs.get_int("local_window_size", -1)) - dropped_;
  }

  Term of(Term positions) const { return dropped_ ? positions - dropped_ : positions; }

  /// All that the step attends to. A sliding cache drops rows only afterwards, since early queries need them.
  Term extended(Term past, Term fresh, Term total_length) const {
    return appended(past, of(before_), fresh, dropped_ ? capacity_ + fresh.size(2) : total_length);
  }

  Term present(Term extended) const {
    return dropped_ ? run_from(extended, 2, dropping_, capacity_) : extended;
  }

  /// A bias has a column for each position.
  Term columns_of(Term bias, Term keys) const {
    return dropped_ && bias ? run_from(bias, 3, dropped_, keys.size(2)) : cover_keys(bias, keys, 0);
  }

 private:
  Term before_, capacity_, dropped_, dropping_;
};

Ids expand_group_query_attention(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  const auto [q, k, v, past_key, past_value, last_positions, total, cos, sin, position_ids, bias, head_sink,
              k_scale, v_scale, q_norm, k_norm, query_lengths] = input_terms<17>(builder, node);
  const std::vector<Term> heads = by_head(attrs, q, k, v);
  Term query = normalised(attrs, "q_norm_epsilon", heads[0], q_norm);
  Term key = normalised(attrs, "k_norm_epsilon", heads[1], k_norm);

  const Term total_length = total.reshape({1}).cast(DType::int64);
  const Term lengths = last_positions.reshape({-1}).cast(DType::int64) + q.ints({1});
  const Term fresh = query_lengths ? query_lengths.cast(DType::int64) : lengths.op("Min", {q.size(1)});
  const Term first_positions = lengths - fresh;
  if (attrs.get_bool("do_rotary")) {
    const Term positions = token_positions(position_ids, first_positions, q.size(1), total_length);
    for (Term* x : {&query, &key}) {
      *x = rotate(*x, cos.op("Gather", {positions}), sin.op("Gather", {positions}),
                  attrs.get_bool("rotary_interleaved"));
    }
  }
  Term value = heads[2];
  for (Term* x : {&query, &key, &value}) *x = x->transpose({0, 2, 1, 3});
  // A layer that only reads another's cache brings no keys of its own.
  const Term kept = lengths - fresh.op("Min", {key.size(2)});
  const CacheRows rows(attrs, past_key, kept, lengths);
  const auto extend = [&](const CacheFormat& format, Term past, Term fresh_rows) {
    const Term cache = rows.extended(past, format.encoded(fresh_rows), total_length);
    return std::pair(format.decoded(cache), rows.present(cache));
  };
  const auto [keys, present_key] = extend({attrs, "k_quant_type", k_scale, past_key}, past_key, key);
  const auto [values, present_value] =
      extend({attrs, "v_quant_type", v_scale, past_value}, past_value, value);

  // The window counts the query's own position.
  const int64_t left = std::max<int64_t>(attrs.get_int("local_window_size", -1), 0) - 1;
  const KeyRange visible =
      within_length(rows.of(masked_lengths(lengths, bias))) &
      within_window(query, rows.of(first_positions), left, attrs.get_bool("causal", true) ? 0 : -1);
  const Term sinks = head_sink || attrs.get_int("smooth_softmax", 0) <= 0 ? head_sink : q.scalar(0);
  const AttentionResults results = attend({.query = query,
                                           .key = keys,
                                           .value = values,
                                           .bias = rows.columns_of(bias, keys),
                                           .visible = visible,
                                           .sinks = sinks ? sinks.reshape({1, -1, 1, 1}) : sinks,
                                           .scale = nonzero_scale(attrs),
                                           .softcap = attrs.get_float("softcap", 0),
                                           .zeroes_blind_rows = left >= 0});
  Term scores;
  if (const int64_t stage = attrs.get_int("qk_output", 0); stage != 0) {
    if (attrs.get_bool("sliding_window_cache"))
      fail(ErrorCode::unsupported_operator, "qk_output is not supported with sliding_window_cache");
    scores = stage == 1 ? where(visible.mask(keys), results.masked_scores, results.output.scalar(0))
                        : results.probabilities;
    scores = scores.slice(3, q.ints({0}), total_length);
  }
  return ids_of(
      {merge_heads(results.output).cast(q.dtype()), present_key, present_value, scores.cast(q.dtype())});
}

}  // namespace

OpList group_query_attention_operators() {
  return {
      {.domain = kMicrosoftDomain,
       .name = "GroupQueryAttention",
       .inputs = {7, 17},
       .outputs = {1, 4},
       .attributes = "causal do_rotary k_norm_epsilon k_quant_type kv_cache_bit_width kv_num_heads "
                     "local_window_size num_heads q_norm_epsilon qk_norm_epsilon qk_output "
                     "rotary_interleaved scale sliding_window_cache smooth_softmax softcap v_quant_type",
       .expand = expand_group_query_attention},
  };
}

}  // namespace planish
