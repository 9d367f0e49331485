// The key and value caches of ONNX Runtime's attention operators, as [batch, heads, capacity, size].
#pragma once

#include "ops/support/term.hpp"

namespace planish {

/// The first `kept[entry]` rows of the past, which may be left out, and then the fresh ones and zeros. It has
/// the past's capacity, or `min_capacity` if that is more.
Term appended(Term past, Term kept, Term fresh, Term min_capacity);

/// Throws unless `appended` can keep so many rows of an entry.
void check_room(int64_t kept, int64_t fresh_rows, int64_t past_rows, int64_t capacity);

/// How many of each entry's tokens have left a cache that needs only the last `window`. Each time that it is
/// full, it drops as many as it can.
Term evicted_count(Term token_counts, Term capacity, int64_t window);

/// The same lengths, but the run fails unless the mask, which may be left out, has a column for each key.
Term masked_lengths(Term lengths, Term mask);

/// `count` positions along an axis of a tensor of rank 4, from `starts[entry]`. Those past the end repeat the
/// last.
Term run_from(Term tensor, int64_t axis, Term starts, Term count);

/// How a cache holds its numbers: as they are, or divided by a scale and rounded to 8 or 4 bits.
class CacheFormat {
 public:
  /// `kind` is the name of the attribute that says whether it is quantised.
  CacheFormat(const Attributes& attrs, std::string_view kind, Term scale, Term past);

  Term encoded(Term rows) const;
  Term decoded(Term cache) const;

 private:
  /// Left out unless the cache is quantised.
  Term scale_;
  DType dtype_ = DType::int8;
  bool has_pairs_ = false;
};

}  // namespace planish
