// An export builds an attention mask of queries by keys from vectors: it expands a vector of padding, and
// compares a range of key positions with the queries' positions. This finds those vectors again.
#pragma once

#include "ops/transformer/attend.hpp"

namespace planish {

/// The mask is `visible` at the keys in `range`, and `hidden` at the others.
struct MaskStructure {
  /// Empty if the mask is the same for all queries.
  KeyRange range{};
  /// The same for all queries. With a range, its last axis is as long as the mask's.
  Term visible{};
  /// One constant, or else of the shape of `visible`.
  Term hidden{};
  /// Set where every element of `visible` is this constant.
  Term uniform{};
};

/// No element of this part of a mask is larger, or is NaN. It is infinity where nothing is known.
double upper_bound_of(Term part);

/// Whether these int64 count up in ones from zero, in row-major order.
bool counts_from_zero(Term x);

/// With `is_inverted`, a query's range is where the comparisons are false. Throws `Undetermined` unless the
/// mask has such a structure, and its parts broadcast against scores of this shape as the whole does.
MaskStructure structure_of(Term mask, const Dims& scores, bool is_inverted = false);

}  // namespace planish
