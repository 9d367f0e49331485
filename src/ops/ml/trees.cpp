// Reads the three operators that describe tree ensembles.
#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"
#include "ops/ml/forest.hpp"

namespace planish {
namespace {

using Test = Trees::Test;

void check_length(std::string_view name, size_t actual, size_t length) {
  require(actual == length, "the attribute {} must have {} values, but has {}", name, length, actual);
}

const Ints& column(const Attributes& attrs, std::string_view name, size_t length) {
  const Ints& list = attrs.get_ints(name);
  check_length(name, list.size(), length);
  return list;
}

std::vector<double> numbers(const Attributes& attrs, std::string_view name, size_t length) {
  std::vector<double> list = listed_numbers(attrs, name);
  check_length(name, list.size(), length);
  return list;
}

/// What all three operators say alike of their nodes.
std::vector<Trees::TreeNode> read_nodes(const Attributes& attrs, std::string_view thresholds_name) {
  const Ints& features = attrs.get_ints("nodes_featureids");
  const size_t count = features.size();
  const std::vector<double> thresholds = numbers(attrs, thresholds_name, count);
  const Ints& if_true = column(attrs, "nodes_truenodeids", count);
  const Ints& if_false = column(attrs, "nodes_falsenodeids", count);
  const Ints& missing = attrs.get_ints("nodes_missing_value_tracks_true");
  if (!missing.empty()) check_length("nodes_missing_value_tracks_true", missing.size(), count);
  std::vector<Trees::TreeNode> nodes;
  for (size_t i = 0; i < count; ++i) {
    nodes.push_back({.true_if_missing = !missing.empty() && missing[i] != 0,
                     .feature = features[i],
                     .values = {thresholds[i]},
                     .if_true = if_true[i],
                     .if_false = if_false[i]});
  }
  return nodes;
}

/// Finds a node's position from the number of its tree and its number in that tree.
class NodeIndex {
 public:
  NodeIndex(const Ints& trees, const Ints& ids) {
    for (size_t i = 0; i < trees.size(); ++i) entries_.push_back({trees[i], ids[i], static_cast<int64_t>(i)});
    std::ranges::sort(entries_);
    for (size_t i = 1; i < entries_.size(); ++i) {
      const auto [tree, id, position] = entries_[i];
      require(tree != entries_[i - 1][0] || id != entries_[i - 1][1], "tree {} has two nodes {}", tree, id);
    }
  }

  int64_t find(int64_t tree, int64_t id) const {
    const auto entry = std::ranges::lower_bound(entries_, Entry{tree, id, 0});
    require(entry != entries_.end() && (*entry)[0] == tree && (*entry)[1] == id, "tree {} has no node {}",
            tree, id);
    return (*entry)[2];
  }

  /// For each tree, the first node in the file that is no other's child.
  Ints roots(const std::vector<bool>& is_child) const {
    Ints roots;
    for (auto entry = entries_.begin(); entry != entries_.end();) {
      int64_t root = INT64_MAX;
      for (const int64_t tree = (*entry)[0]; entry != entries_.end() && (*entry)[0] == tree; ++entry) {
        if (!is_child[(*entry)[2]]) root = std::min(root, (*entry)[2]);
      }
      require(root != INT64_MAX, "a tree has a cycle");
      roots.push_back(root);
    }
    return roots;
  }

 private:
  using Entry = std::array<int64_t, 3>;
  std::vector<Entry> entries_;
};

/// The classifier and the regressor differ in the `prefix` of the attributes that hold their votes.
Trees read_numbered_trees(const Attributes& attrs, const std::string& prefix) {
  Trees trees{.nodes = read_nodes(attrs, "nodes_values"),
              .base_values = listed_numbers(attrs, "base_values")};
  const size_t count = trees.nodes.size();
  const Ints& tree_ids = column(attrs, "nodes_treeids", count);
  const NodeIndex index(tree_ids, column(attrs, "nodes_nodeids", count));
  const auto& modes = attrs.get_strings("nodes_modes");
  check_length("nodes_modes", modes.size(), count);
  std::vector<bool> is_child(count);
  for (size_t i = 0; i < count; ++i) {
    if (modes[i] == "LEAF") continue;
    Trees::TreeNode& node = trees.nodes[i];
    node.test = static_cast<Test>(
        choice_of("a branch's mode", modes[i],
                  {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"}));
    for (int64_t* child : {&node.if_true, &node.if_false}) {
      *child = index.find(tree_ids[i], *child);
      is_child[*child] = true;
    }
  }
  trees.roots = index.roots(is_child);

  const Ints& targets = attrs.get_ints(prefix + "_ids");
  const Ints& vote_trees = column(attrs, prefix + "_treeids", targets.size());
  const Ints& vote_nodes = column(attrs, prefix + "_nodeids", targets.size());
  const std::vector<double> weights = numbers(attrs, prefix + "_weights", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) {
    trees.nodes[index.find(vote_trees[i], vote_nodes[i])].votes.push_back({targets[i], weights[i]});
  }
  return trees;
}

Ids expand_regressor(Builder& builder, const Node& node) {
  Trees trees = read_numbered_trees(node.attrs, "target");
  trees.target_count = node.attrs.get_int("n_targets", 1);
  trees.aggregate = static_cast<Trees::Aggregate>(
      choice_of("aggregate_function", node.attrs.get_string("aggregate_function", "SUM"),
                {"AVERAGE", "SUM", "MIN", "MAX"}));
  const ValueId scores = emit_forest(builder, node.input(0), trees, DType::float32);
  return {apply_transform(builder, scores, post_transform_of(node.attrs))};
}

Ids expand_classifier(Builder& builder, const Node& node) {
  Trees trees = read_numbered_trees(node.attrs, "class");
  const Tensor labels = listed_tensor(node.attrs, {"classlabels_int64s", "classlabels_strings"});
  const PostTransform transform = post_transform_of(node.attrs);
  // For two classes converters write one score, under class 0, that speaks for class 1.
  const bool has_one_score =
      labels.size() == 2 && trees.base_values.size() < 2 &&
      std::ranges::all_of(node.attrs.get_ints("class_ids"), [](int64_t id) { return id == 0; });
  trees.target_count = has_one_score ? 1 : labels.size();
  ValueId scores = emit_forest(builder, node.input(0), trees, DType::float32);
  if (has_one_score) {
    const bool is_probability = (transform == PostTransform::none || transform == PostTransform::probit) &&
                                std::ranges::none_of(listed_numbers(node.attrs, "class_weights"),
                                                     [](double weight) { return weight < 0; });
    scores = with_first_class(builder, scores, is_probability ? 1 : 0);
  }
  return classify(builder, scores, labels, transform);
}

template <class Enum>
Enum numbered(std::string_view name, int64_t number, Enum last) {
  require(number >= 0 && number <= static_cast<int64_t>(last), "{} must be from 0 to {}, not {}", name,
          static_cast<int>(last), number);
  return static_cast<Enum>(number);
}

Ids expand_ensemble(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  Trees trees{.nodes = read_nodes(attrs, "nodes_splits"),
              .roots = attrs.get_ints("tree_roots"),
              .target_count = attrs.get_int("n_targets", 1),
              .aggregate = numbered("aggregate_function", attrs.get_int("aggregate_function", 1),
                                    Trees::Aggregate::max)};
  const size_t branches = trees.nodes.size();
  const Ints& targets = attrs.get_ints("leaf_targetids");
  const std::vector<double> weights = numbers(attrs, "leaf_weights", targets.size());
  for (size_t i = 0; i < targets.size(); ++i) trees.nodes.push_back({.votes = {{targets[i], weights[i]}}});

  const auto position = [&](int64_t index, bool is_leaf) {
    const size_t count = is_leaf ? targets.size() : branches;
    require(static_cast<size_t>(index) < count, "a tree leads to {} {}, but there are {}",
            is_leaf ? "leaf" : "node", index, count);
    return index + static_cast<int64_t>(is_leaf ? branches : 0);
  };
  for (const int64_t root : trees.roots) position(root, false);
  const Ints modes = to_ints(listed_tensor(attrs, {"nodes_modes"}));
  check_length("nodes_modes", modes.size(), branches);
  const Ints& true_is_leaf = column(attrs, "nodes_trueleafs", branches);
  const Ints& false_is_leaf = column(attrs, "nodes_falseleafs", branches);
  const std::vector<double> members = listed_numbers(attrs, "membership_values");
  auto next_set = members.begin();
  for (size_t i = 0; i < branches; ++i) {
    Trees::TreeNode& branch = trees.nodes[i];
    branch.test = numbered("a branch's mode", modes[i], Test::member);
    branch.if_true = position(branch.if_true, true_is_leaf[i] != 0);
    branch.if_false = position(branch.if_false, false_is_leaf[i] != 0);
    if (branch.test != Test::member) continue;
    require(next_set != members.end(), "membership_values has no set for node {}", i);
    const auto end = std::find_if(next_set, members.end(), [](double value) { return std::isnan(value); });
    branch.values.assign(next_set, end);
    next_set = end == members.end() ? end : end + 1;
  }
  const ValueId scores = emit_forest(builder, node.input(0), trees, builder.dtype(node.input(0)));
  return {
      apply_transform(builder, scores,
                      numbered("post_transform", attrs.get_int("post_transform", 0), PostTransform::probit))};
}

}  // namespace

OpList tree_operators() {
  return {
      {.domain = kMlDomain,
       .name = "TreeEnsemble",
       .since = 5,
       .attributes =
           "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs "
           "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes "
           "nodes_splits nodes_trueleafs nodes_truenodeids post_transform tree_roots",
       .expand = expand_ensemble},
      {.domain = kMlDomain,
       .name = "TreeEnsembleClassifier",
       .outputs = {1, 2},
       .attributes = "base_values base_values_as_tensor>=3 class_ids class_nodeids class_treeids "
                     "class_weights class_weights_as_tensor>=3 classlabels_int64s classlabels_strings "
                     "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_hitrates_as_tensor>=3 "
                     "nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
                     "nodes_truenodeids nodes_values nodes_values_as_tensor>=3 post_transform",
       .expand = expand_classifier},
      {.domain = kMlDomain,
       .name = "TreeEnsembleRegressor",
       .attributes = "aggregate_function base_values base_values_as_tensor>=3 n_targets nodes_falsenodeids "
                     "nodes_featureids nodes_hitrates nodes_hitrates_as_tensor>=3 "
                     "nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids "
                     "nodes_truenodeids nodes_values nodes_values_as_tensor>=3 post_transform target_ids "
                     "target_nodeids target_treeids target_weights target_weights_as_tensor>=3",
       .expand = expand_regressor},
  };
}

}  // namespace planish
