// Every tree ensemble becomes one operator, planish::Forest, whose tables make walking a tree branch-free.
#pragma once

#include "ops/builder.hpp"
#include "ops/ml/order_key.hpp"

namespace planish {

/// Trees as a file describes them, whichever operator it used. Nothing here has been checked yet.
struct Trees {
  /// Numbered as TreeEnsemble numbers them.
  enum class Test : uint8_t { at_most, less, at_least, greater, equal, not_equal, member, leaf };
  enum class Aggregate : uint8_t { average, sum, min, max };

  struct Vote {
    int64_t target;
    double weight;
  };

  struct TreeNode {
    Test test = Test::leaf;
    bool true_if_missing = false;
    int64_t feature = 0;
    /// The threshold, or the members of the set.
    std::vector<double> values{};
    int64_t if_true = 0;
    int64_t if_false = 0;
    std::vector<Vote> votes{};
  };

  std::vector<TreeNode> nodes;
  Ints roots;
  int64_t target_count = 1;
  Aggregate aggregate = Aggregate::sum;
  /// Added to each target last of all; none stands for zeros.
  std::vector<double> base_values;
};

/// Checks the trees, flattens them, and emits their scores, [samples, targets].
ValueId emit_forest(Builder& builder, ValueId samples, const Trees& trees, DType score_type);

namespace forest {

/// The inputs of planish::Forest. The first three tables are rows of int64 that hold the structures below.
inline constexpr size_t kSamples = 0, kColumns = 1, kSlots = 2, kVotes = 3, kRoots = 4, kBaseValues = 5;

/// Trees walked side by side, so that one's loads wait while another's complete. The roots are padded to a
/// multiple of it.
inline constexpr int64_t kLanes = 8;

/// A sample is first turned into one `order_key` per column. A feature has a second column if some tests
/// want NaN below every number and others above.
struct Column {
  int64_t feature;
  int64_t nan_key;
};

/// A walk goes on to slot `next + (key > bound)`. A leaf is its own `next`, and its bound is above every
/// key, by as much as the index of its first vote.
struct Slot {
  int64_t bound;
  uint32_t column;
  uint32_t next;
};
inline constexpr int64_t kLeafBound = kNanKey;

/// Every leaf has at least one.
struct Vote {
  double weight;
  int32_t target;
  int32_t is_last;
};

/// Scores samples a block at a time, which goes through a group of trees while both are in the nearest
/// caches.
class Scorer {
 public:
  Scorer(const Attributes& attrs, DType sample_type, DType score_type, std::span<const Shape> input_shapes);

  int64_t block_rows() const { return block_rows_; }
  int64_t tree_count() const { return trees_; }
  size_t scratch_bytes() const;
  /// `inputs` and `output` are whole; `rows` are at most a block.
  void score(const void* const* inputs, int64_t first, int64_t rows, void* output, std::byte* scratch) const;

 private:
  template <class Combine>
  void walk_all(const void* const* inputs, const int64_t* keys, int64_t rows, double* scores,
                Combine combine) const;

  Trees::Aggregate aggregate_;
  DType sample_type_, score_type_;
  int64_t features_, columns_, trees_, targets_, divisor_, key_stride_, block_rows_;
};

}  // namespace forest
}  // namespace planish
