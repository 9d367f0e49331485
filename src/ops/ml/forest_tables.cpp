// Flattens trees into the tables of planish::Forest.
#include <algorithm>
#include <cmath>
#include <map>

#include "base/convert.hpp"
#include "ops/ml/common.hpp"
#include "ops/ml/forest.hpp"

namespace planish {
namespace {

using forest::Slot;
using Test = Trees::Test;

// Far more than any model has, and few enough that a corrupt count cannot exhaust memory.
constexpr int64_t kMaxTargets = int64_t{1} << 24;

/// Any test as intervals of keys whose outcomes alternate. Each cut is the last key of an interval.
struct Intervals {
  bool first_is_true = false;
  Ints cuts{};

  bool outcome(size_t interval) const { return first_is_true == (interval % 2 == 0); }
};

Intervals intervals_of(const Trees::TreeNode& node) {
  Ints keys;
  for (const double value : node.values) {
    if (!std::isnan(value)) keys.push_back(order_key(value));
  }
  // No number compares true with NaN.
  if (keys.empty()) return {node.test == Test::not_equal};
  if (node.test <= Test::greater) {
    const bool cuts_below = node.test == Test::less || node.test == Test::at_least;
    return {node.test <= Test::less, {keys[0] - (cuts_below ? 1 : 0)}};
  }
  std::ranges::sort(keys);
  Intervals intervals{node.test == Test::not_equal};
  for (const int64_t key : keys) {
    if (intervals.cuts.empty() || intervals.cuts.back() != key)
      intervals.cuts.insert(intervals.cuts.end(), {key - 1, key});
  }
  return intervals;
}

template <class Row>
Tensor table_of(const std::vector<Row>& rows) {
  return Tensor(
      TensorView(rows.data(), DType::int64, Shape{std::ssize(rows), sizeof(Row) / sizeof(int64_t)}));
}

/// Works from the leaves up. A finished node is a `Slot` that can be stored wherever a parent needs it, so
/// subtrees that a file shares stay shared.
class Flattener {
 public:
  explicit Flattener(const Trees& trees)
      : trees_(trees), finished_(trees.nodes.size()), states_(trees.nodes.size(), State::unseen) {
    for (const int64_t root : trees.roots) {
      finish(root);
      roots_.push_back(store(finished_[root]));
    }
    const int64_t idle = store(leaf({}));
    roots_.resize(round_up(std::ssize(roots_), forest::kLanes), idle);
  }

  Ids tables(Builder& builder) const {
    return {builder.add_constant(table_of(columns_)), builder.add_constant(table_of(slots_)),
            builder.add_constant(table_of(votes_)), builder.add_ints(roots_)};
  }

  int64_t feature_count() const { return column_of_.empty() ? 0 : column_of_.rbegin()->first.first + 1; }

 private:
  enum class State : uint8_t { unseen, open, done };

  void finish(int64_t root) {
    Ints pending;
    const auto visit = [&](int64_t index) {
      require(index >= 0 && index < std::ssize(states_), "a tree leads to node {}, but there are {}", index,
              states_.size());
      require(states_[index] != State::open, "a tree has a cycle");
      if (states_[index] == State::unseen) pending.push_back(index);
    };
    for (visit(root); !pending.empty();) {
      const int64_t index = pending.back();
      const Trees::TreeNode& node = trees_.nodes[index];
      if (states_[index] == State::unseen && node.test != Test::leaf) {
        states_[index] = State::open;
        visit(node.if_true);
        visit(node.if_false);
        continue;
      }
      if (states_[index] != State::done)
        finished_[index] = node.test == Test::leaf ? leaf(node.votes) : branch(node);
      states_[index] = State::done;
      pending.pop_back();
    }
  }

  Slot leaf(const std::vector<Trees::Vote>& votes) {
    const bool adds = trees_.aggregate <= Trees::Aggregate::sum;
    const int64_t first = std::ssize(votes_);
    for (const auto [target, weight] : votes) {
      require(target >= 0 && target < trees_.target_count, "a leaf votes for target {}, but there are {}",
              target, trees_.target_count);
      // A random forest lists every class at every leaf, and nearly all with no weight.
      if (weight != 0 || !adds) votes_.push_back({weight, static_cast<int32_t>(target), 0});
    }
    if (std::ssize(votes_) == first) votes_.push_back({adds ? 0 : std::nan(""), 0, 0});
    votes_.back().is_last = 1;
    return {forest::kLeafBound + first, 0, 0};
  }

  Slot branch(const Trees::TreeNode& node) {
    require(node.feature >= 0 && node.feature < INT32_MAX, "a tree tests feature {}", node.feature);
    Intervals intervals = intervals_of(node);
    // NaN joins whichever end goes its way, or else gets an interval of its own.
    const bool nan_is_lowest = intervals.first_is_true == node.true_if_missing;
    if (!nan_is_lowest && intervals.outcome(intervals.cuts.size()) != node.true_if_missing) {
      intervals.cuts.push_back(kNanKey - 1);
    }
    const uint32_t column = column_for(node.feature, nan_is_lowest ? -kNanKey : kNanKey);
    return search(node, intervals, column, 0, intervals.cuts.size());
  }

  /// A balanced tree that tells apart the intervals from `first` to `last`.
  Slot search(const Trees::TreeNode& node, const Intervals& intervals, uint32_t column, size_t first,
              size_t last) {
    if (first == last) return finished_[intervals.outcome(first) ? node.if_true : node.if_false];
    const size_t middle = (first + last) / 2;
    const Slot lower = search(node, intervals, column, first, middle);
    const Slot upper = search(node, intervals, column, middle + 1, last);
    const uint32_t pair = store(lower);
    store(upper);
    return {intervals.cuts[middle], column, pair};
  }

  uint32_t column_for(int64_t feature, int64_t nan_key) {
    const auto [entry, is_new] = column_of_.try_emplace({feature, nan_key}, columns_.size());
    if (is_new) columns_.push_back({feature, nan_key});
    return entry->second;
  }

  uint32_t store(Slot slot) {
    if (slots_.size() == UINT32_MAX) fail(ErrorCode::limit_exceeded, "the trees have over 2^32 nodes");
    const auto index = static_cast<uint32_t>(slots_.size());
    if (slot.bound >= forest::kLeafBound) slot.next = index;
    slots_.push_back(slot);
    return index;
  }

  const Trees& trees_;
  std::vector<Slot> finished_;
  std::vector<State> states_;
  std::map<std::pair<int64_t, int64_t>, uint32_t> column_of_;
  std::vector<forest::Column> columns_;
  std::vector<Slot> slots_;
  std::vector<forest::Vote> votes_;
  Ints roots_;
};

}  // namespace

ValueId emit_forest(Builder& builder, ValueId samples, const Trees& trees, DType score_type) {
  require(trees.target_count >= 1 && trees.target_count <= kMaxTargets,
          "needs from 1 to {} targets, but has {}", kMaxTargets, trees.target_count);
  std::vector<double> base_values = trees.base_values;
  if (base_values.empty()) base_values.resize(trees.target_count);
  require(std::ssize(base_values) == trees.target_count, "has {} base values for {} targets",
          base_values.size(), trees.target_count);
  const Flattener flattener(trees);
  Ids inputs = flattener.tables(builder);
  inputs.insert(inputs.begin(), as_rows(builder, samples));
  inputs.push_back(builder.add_constant(tensor_of(base_values)));
  return builder.op("planish::Forest", inputs,
                    {{"aggregate", trees.aggregate},
                     {"trees", trees.roots.size()},
                     {"features", flattener.feature_count()},
                     {"to", score_type}});
}

}  // namespace planish
