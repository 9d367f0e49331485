// The one spelling of scaled dot-product attention, which backends recognise and fuse:
//
//     MatMul(Softmax(MatMul(q, transposed k) * scale + mask), v)
//
// Tensors here are [batch, heads, length, size] unless a comment says otherwise.
#pragma once

#include <functional>

#include "ops/support/term.hpp"

namespace planish {

struct AttentionInputs {
  Term query;
  /// May have fewer heads than the query; each then serves that many consecutive heads.
  Term key;
  Term value;
  /// Added to the scores, [batch, heads, queries, keys], which it and `allowed` broadcast to.
  Term bias{};
  /// Scores where this is false become minus infinity.
  Term allowed{};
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

/// The attribute `scale`, which ONNX Runtime's operators also leave out by making it 0.
std::optional<float> nonzero_scale(const Attributes& attrs);

/// From and to [batch, length, heads * size].
Term split_heads(Term packed, int64_t heads);
Term merge_heads(Term tensor);

/// `past` and then `fresh`, or just `fresh` if there is no past.
Term after_past(Term past, Term fresh);

/// Which keys are at most `left` before each query and at most `right` after it; a negative bound is none,
/// and with neither the result is left out. Query 0 is at `first_position`, of one int64 or one per batch
/// entry.
Term within_window(Term query, Term key, Term first_position, int64_t left, int64_t right);

/// Which keys are among the first `lengths[entry]`.
Term within_length(Term key, Term lengths);

/// Extends the last axis of a mask that may be too short for the keys, with `filler`.
Term cover_keys(Term mask, Term key, double filler);

/// Turns pairs among the leading features of each head by angles whose cosines and sines broadcast to
/// [..., pairs]. A pair is two neighbours if `interleaved`, and otherwise one from each half.
Term rotate(Term x, Term cosines, Term sines, bool interleaved);

}  // namespace planish
