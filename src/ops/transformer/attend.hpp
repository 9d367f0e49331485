// Scaled dot-product attention, which every operator of that family is expanded into:
//
//     MatMul(Softmax(MatMul(q, transposed k) * scale + mask), v)
//
// Backends recognise that formula, as they do in plain exports. Where each query sees only a range of the
// keys, it stays one node, `planish::Attend`, so that no mask of queries by keys is ever made.
//
// Tensors here are [batch, heads, length, size] unless a comment says otherwise.
#pragma once

#include <functional>

#include "ops/support/term.hpp"

namespace planish {

/// Its inputs are the query, key, value, bias, first keys, end keys and sinks of `AttentionInputs`, all of
/// rank 4. Its attributes are `scale`, `softcap` and `zeroes_blind_rows`. Keys and values outside a query's
/// range need not be read.
inline constexpr std::string_view kAttend = "planish::Attend";

/// The keys from `first` up to `end`, which are int64 and broadcast to [batch, heads, queries, 1]. Either may
/// be left out, or lie outside the keys.
struct KeyRange {
  explicit operator bool() const { return first || end; }
  /// As bool, [batch, heads, queries, keys]; left out if both bounds are.
  Term mask(Term key) const;

  Term first{}, end{};
};

KeyRange operator&(const KeyRange& a, const KeyRange& b);

struct AttentionInputs {
  Term query;
  /// May have fewer heads than the query; each then serves that many consecutive heads.
  Term key;
  Term value;
  /// Added to the scores, [batch, heads, queries, keys], which it and `allowed` broadcast to.
  Term bias{};
  /// Scores where this is false become minus infinity.
  Term allowed{};
  /// So do those outside this.
  KeyRange visible{};
  /// One more score for each head, [1, heads, 1, 1], whose share of the attention is lost.
  Term sinks{};
  /// 1 / sqrt(size) if there is none.
  std::optional<float> scale{};
  /// If positive, scores become `softcap * tanh(score / softcap)` before they are masked.
  float softcap = 0;
  /// Gives zeros, not NaN, for a query that may see no key at all.
  bool zeroes_blind_rows = false;
  /// Asks for float64 throughout. Otherwise narrow floats are computed on as float32.
  bool wants_double = false;
  std::function<Term(Term)> edit_scores{};
  std::function<Term(Term)> edit_probabilities{};
};

/// All in the type that was computed in. What nobody reads costs nothing.
struct AttentionResults {
  Term output;
  Term scaled_scores;
  Term capped_scores;
  Term masked_scores;
  Term probabilities;
};

AttentionResults attend(const AttentionInputs& inputs);

/// A rule that turns `kAttend` into the formula.
Ids spell_attend(Builder& builder, const Node& node);

/// The attribute `scale`, which ONNX Runtime's operators also leave out by making it 0.
std::optional<float> nonzero_scale(const Attributes& attrs);

/// From [batch, length, heads * size] to [batch, length, heads, size].
Term view_heads(Term packed, int64_t heads);

/// From and to [batch, length, heads * size].
Term split_heads(Term packed, int64_t heads);
Term merge_heads(Term tensor);

/// `past` and then `fresh`, or just `fresh` if there is no past.
Term after_past(Term past, Term fresh);

/// The keys that are at most `left` before each query and at most `right` after it; a negative bound is none.
/// Query 0 is at `first_position`, of one int64 or one per batch entry.
KeyRange within_window(Term query, Term first_position, int64_t left, int64_t right);

/// The first `lengths[entry]` keys.
KeyRange within_length(Term lengths);

/// Extends the last axis of a mask that may be too short for the keys, with `filler`.
Term cover_keys(Term mask, Term key, double filler);

}  // namespace planish
