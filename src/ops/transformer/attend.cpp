#include "ops/transformer/attend.hpp"

#include <cmath>

#include "base/dtype.hpp"

namespace planish {
namespace {

/// Query heads that share a key head become more rows of one head, so the keys are never repeated.
class Groups {
 public:
  Groups(Term query, Term key) : query_(query), key_(key), shared_(query.dim(1) != key.dim(1)) {
    if (!shared_) return;
    const Dim &heads = query.dim(1), &key_heads = key.dim(1);
    require(key_heads != 0 && !differ(floor_div(heads, key_heads) * key_heads, heads),
            "{} query heads cannot share {} key heads", heads, key_heads);
    size_ = query.size(1) / key.size(1);
  }

  Term join(Term x) const { return shared_ ? with(x, key_.size(1), size_ * query_.size(2)) : x; }
  Term part(Term x) const { return shared_ ? with(x, query_.size(1), query_.size(2)) : x; }

  /// A mask that is the same for all heads stays so.
  Term join_mask(Term mask) const {
    if (!shared_ || (mask.dim(1) == 1 && mask.dim(2) == 1)) return mask;
    const Term one = mask.ints({1});
    const auto spread = [&](Term heads) {
      return mask.op("Expand", {concat({one, heads, query_.size(2), one})});
    };
    return mask.dim(1) == 1 ? with(spread(size_), one, size_ * query_.size(2)) : join(spread(query_.size(1)));
  }

 private:
  static Term with(Term x, Term heads, Term rows) {
    return x.op("Reshape", {concat({x.ints({0}), heads, rows, x.ints({0})})});
  }

  Term query_, key_, size_;
  bool shared_;
};

void check_shapes(const AttentionInputs& in) {
  for (const Term& term : {in.query, in.key, in.value}) {
    require(term.rank() == 4 && is_float(term.dtype()),
            "needs floats of shape [batch,heads,length,size], but has {}", term.builder().fact(term.id()));
  }
  unify(in.query.dim(0), in.key.dim(0), "the batch sizes of the queries and keys");
  unify(in.query.dim(3), in.key.dim(3), "the head sizes of the queries and keys");
  for (const int64_t axis : {0, 1, 2})
    unify(in.key.dim(axis), in.value.dim(axis), "the sizes of the keys and values");
}

Term additive_mask(const AttentionInputs& in, Term allowed, Term like) {
  Term mask = in.bias.cast(like.dtype());
  if (allowed) mask = where(allowed, mask ? mask : like.scalar(0), like.scalar(-HUGE_VAL));
  if (!mask) return mask;
  while (mask.rank() < 4) mask = mask.unsqueeze({0});
  const Dims scores{in.query.dim(0), in.query.dim(1), in.query.dim(2), in.key.dim(2)};
  for (int64_t axis = 0; axis < 4; ++axis) {
    require(mask.rank() == 4 && !(differ(mask.dim(axis), 1) && differ(mask.dim(axis), scores[axis])),
            "a mask of shape {} does not broadcast to scores of shape {}", mask.shape(), scores);
  }
  return mask;
}

AttentionResults formula(const AttentionInputs& in) {
  const Term query = in.wants_double ? in.query.cast(DType::float64) : widened(in.query);
  const Term key = in.key.cast(query.dtype());
  const Groups groups(query, key);
  const Term scale = in.scale ? query.scalar(*in.scale)
                              : query.scalar(1) / query.size(3).reshape({}).cast(query.dtype()).op("Sqrt");
  const Term mask = additive_mask(in, both(in.allowed, in.visible.mask(key)), query);

  const Term scaled = groups.join(query).op("MatMul", {key.transpose({0, 1, 3, 2})}) * scale;
  Term capped = scaled;
  if (in.softcap > 0) capped = (scaled / query.scalar(in.softcap)).op("Tanh") * query.scalar(in.softcap);
  Term masked = mask ? capped + groups.join_mask(mask) : capped;
  if (in.edit_scores) masked = groups.join(in.edit_scores(groups.part(masked)));
  Term probabilities = masked.op("Softmax", {}, {{"axis", -1}});
  if (in.edit_probabilities) probabilities = groups.join(in.edit_probabilities(groups.part(probabilities)));
  const Term output = probabilities.op("MatMul", {in.value.cast(query.dtype())});

  AttentionResults results{groups.part(output), groups.part(scaled), groups.part(capped), groups.part(masked),
                           groups.part(probabilities)};
  if (mask && in.zeroes_blind_rows) {
    const Term is_blind = mask.op("ReduceMax", {mask.ints({-1})}).op("Equal", {mask.scalar(-HUGE_VAL)});
    for (Term* result : {&results.output, &results.probabilities})
      *result = where(is_blind, mask.scalar(0), *result);
  }
  if (in.sinks) {
    const Term lead =
        results.masked_scores.op("ReduceLogSumExp", {query.ints({-1})}) - in.sinks.cast(query.dtype());
    for (Term* result : {&results.output, &results.probabilities}) *result = *result * lead.op("Sigmoid");
  }
  return results;
}

Term as_one_node(const AttentionInputs& in) {
  const Term query = in.query.cast(DType::float32);
  Attributes attrs{{"softcap", in.softcap}, {"zeroes_blind_rows", in.zeroes_blind_rows}};
  if (in.scale) attrs.set({"scale", *in.scale});
  return query.op(
      kAttend,
      {in.key.cast(DType::float32), in.value.cast(DType::float32), additive_mask(in, in.allowed, query),
       in.visible.first, in.visible.end, in.sinks.cast(DType::float32)},
      std::move(attrs));
}

}  // namespace

Term KeyRange::mask(Term key) const {
  if (!*this) return {};
  const Term keys = count_up(key.size(2));
  return both(first ? first <= keys : first, end ? keys < end : end);
}

KeyRange operator&(const KeyRange& a, const KeyRange& b) {
  const auto tighter = [](std::string_view op, Term x, Term y) { return !x ? y : !y ? x : x.op(op, {y}); };
  return {tighter("Max", a.first, b.first), tighter("Min", a.end, b.end)};
}

AttentionResults attend(const AttentionInputs& in) {
  check_shapes(in);
  AttentionResults results = formula(in);
  if (in.visible && results.output.dtype() == DType::float32 && !in.edit_scores && !in.edit_probabilities)
    results.output = as_one_node(in);
  return results;
}

Ids spell_attend(Builder& builder, const Node& node) {
  if (!node.is(kAttend)) return {};
  const auto [query, key, value, bias, first, end, sinks] = input_terms<7>(builder, node);
  const Attributes& attrs = node.attrs;
  const AttentionInputs in{
      .query = query,
      .key = key,
      .value = value,
      .bias = bias,
      .visible = {first, end},
      .sinks = sinks,
      .scale = attrs.has("scale") ? std::optional(attrs.get_float("scale")) : std::nullopt,
      .softcap = attrs.get_float("softcap"),
      .zeroes_blind_rows = attrs.get_bool("zeroes_blind_rows")};
  return {formula(in).output.id()};
}

std::optional<float> nonzero_scale(const Attributes& attrs) {
  const float scale = attrs.get_float("scale", 0);
  return scale != 0 ? std::optional(scale) : std::nullopt;
}

Term view_heads(Term packed, int64_t heads) {
  require(heads > 0 && packed.rank() == 3, "cannot split {} into {} heads", packed.shape(), heads);
  return packed.reshape({0, 0, heads, -1});
}

Term split_heads(Term packed, int64_t heads) {
  return view_heads(packed, heads).transpose({0, 2, 1, 3});
}

Term merge_heads(Term tensor) {
  return tensor.transpose({0, 2, 1, 3}).reshape({0, 0, -1});
}

Term after_past(Term past, Term fresh) {
  return past ? concat({past, fresh}, 2) : fresh;
}

KeyRange within_window(Term query, Term first_position, int64_t left, int64_t right) {
  const Term positions = count_up(query.size(2)).unsqueeze({1}) + first_position.reshape({-1, 1, 1, 1});
  // No tensor is this long, so a larger bound means the same, and could overflow.
  constexpr int64_t kFarthest = int64_t{1} << 48;
  return {left < 0 ? Term() : positions - query.ints({std::min(left, kFarthest)}),
          right < 0 ? Term() : positions + query.ints({std::min(right, kFarthest) + 1})};
}

KeyRange within_length(Term lengths) {
  return {.end = lengths.cast(DType::int64).reshape({-1, 1, 1, 1})};
}

Term cover_keys(Term mask, Term key, double filler) {
  if (!mask || mask.rank() == 0 || mask.dim(-1) == key.dim(2)) return mask;
  const Term shape = concat({mask.op("Shape", {}, {{"end", -1}}), key.size(2) - mask.size(-1)});
  return concat({mask, mask.scalar(filler).op("Expand", {shape})}, -1);
}

}  // namespace planish
