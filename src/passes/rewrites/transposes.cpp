// Fewer Transposes. None of these rules adds one.
#include <algorithm>

#include "ops/support/permuted.hpp"
#include "ops/support/spelling.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

// Bounds the search above each Transpose, and with it the recursion.
constexpr size_t kLargestRegion = 32;

/// Reshape(Transpose(view(x))), where the view only regroups leading axes that the Transpose leaves in place
/// and the Reshape restores them. This is how SDPA exports transpose their keys.
Ids transpose_ungrouped(Builder& builder, const Node& node) {
  const Node* transpose = sole_producer(builder, node.input(0));
  if (transpose == nullptr || !transpose->is("Transpose")) return {};
  const Node* group = builder.producer(transpose->input(0));
  if (group == nullptr || !group->def->is_view) return {};
  const Dims& source = builder.shape(group->input(0));
  const Dims& grouped = builder.shape(group->output());
  const Ints inner = permutation_of(builder, *transpose);

  int64_t first_moved = 0;
  while (first_moved < std::ssize(inner) && inner[first_moved] == first_moved) ++first_moved;
  const int64_t shift = std::ssize(source) - std::ssize(grouped);
  if (first_moved + shift < 0) return {};
  if (!std::equal(grouped.begin() + first_moved, grouped.end(), source.begin() + first_moved + shift))
    return {};

  Ints outer = axis_range(0, source.size());
  for (int64_t axis = first_moved; axis < std::ssize(inner); ++axis)
    outer[axis + shift] = inner[axis] + shift;
  const ValueId result = builder.op("Transpose", {group->input(0)}, {{"perm", outer}});
  return builder.shape(result) == builder.shape(node.output()) ? Ids{result} : Ids();
}

/// The elementwise nodes between a Transpose and the Transposes that it undoes.
class Region {
 public:
  Region(Builder& builder, const Node& transpose)
      : builder_(builder), permutation_(permutation_of(builder, transpose)) {}

  /// Whether `id` can be had transposed with no Transpose, and without keeping any of the present nodes.
  bool encloses(ValueId id) {
    const auto is_private = [&](const Member& member) {
      return member.reads == builder_.reader_count(member.id);
    };
    return collect(id) && has_border_ && std::ranges::all_of(members_, is_private);
  }

  ValueId emit_transposed(ValueId id) {
    if (is_unaffected(id)) return id;
    if (const Tensor* tensor = builder_.constant(id)) {
      return builder_.add_constant(transposed_operand(*tensor, permutation_));
    }
    const Node& node = *builder_.producer(id);
    if (node.is("Transpose")) return node.input(0);
    Member& member = *std::ranges::find(members_, id, &Member::id);
    if (member.twin == kNoValue) {
      Ids inputs;
      for (const ValueId input : node.inputs) inputs.push_back(emit_transposed(input));
      member.twin = builder_.copy(node, std::move(inputs)).front();
    }
    return member.twin;
  }

 private:
  struct Member {
    ValueId id = kNoValue;
    size_t reads = 1;
    ValueId twin = kNoValue;
  };

  bool is_unaffected(ValueId id) const { return id == kNoValue || builder_.rank(id) == 0; }

  bool collect(ValueId id) {
    if (is_unaffected(id) || builder_.constant(id) != nullptr) return true;
    const Node* node = builder_.producer(id);
    if (node == nullptr || builder_.rank(id) != permutation_.size()) return false;
    if (node->is("Transpose")) {
      has_border_ = true;
      return inverse_permutation(permutation_of(builder_, *node)) == permutation_;
    }
    if (const auto seen = std::ranges::find(members_, id, &Member::id); seen != members_.end()) {
      ++seen->reads;
      return true;
    }
    if (!node->def->has(trait::elementwise) || members_.size() == kLargestRegion) return false;
    members_.push_back({id});
    return std::ranges::all_of(node->inputs, [&](ValueId input) { return collect(input); });
  }

  Builder& builder_;
  Ints permutation_;
  std::vector<Member> members_;
  bool has_border_ = false;
};

bool is_dense(const Builder& builder, const Node* node) {
  return node != nullptr && node->is("MatMul") && builder.constant(node->input(1)) != nullptr &&
         builder.rank(node->input(1)) == 2;
}

/// A bias or an activation goes back across a Transpose to the layer that can absorb it.
Ids rejoin_layer(Builder& builder, const Node& node) {
  const Node* transpose = sole_producer(builder, node.input(0));
  if (transpose == nullptr || !transpose->is("Transpose") || !node.def->has(trait::elementwise)) return {};
  const Node* layer = sole_producer(builder, transpose->input(0));
  if (layer == nullptr) return {};
  Ids inputs = node.inputs;
  inputs.front() = layer->output();
  if (const Tensor* bias = builder.constant(node.input(1));
      bias != nullptr && node.is("Add") && is_dense(builder, layer)) {
    if (!broadcasts_into(builder, node.input(1), node.input(0))) return {};
    inputs[1] = builder.add_constant(
        transposed_operand(*bias, inverse_permutation(permutation_of(builder, *transpose))));
  } else {
    if (node.inputs.size() > 1 && !node.is("Clip")) return {};
    const Node* product = layer->is("Add") ? sole_producer(builder, layer->input(0)) : layer;
    if (!is_any_of(*layer, {"Conv", "ConvTranspose"}) && !is_dense(builder, product)) return {};
  }
  return builder.copy(*transpose, builder.copy(node, std::move(inputs)));
}

/// A dense layer between two Transposes takes its rows in the order in which they leave, so that the
/// Transposes between one such layer and the next undo each other. tract writes a 1x1 convolution this way.
Ids sort_rows(Builder& builder, const Node& node) {
  const Node* layer = sole_producer(builder, node.input(0));
  const Node* before = is_dense(builder, layer) ? sole_producer(builder, layer->input(0)) : nullptr;
  if (before == nullptr || !before->is("Transpose")) return {};
  Ints leaving = permutation_of(builder, node);
  const int64_t columns = std::ssize(leaving) - 1;
  Ints rows = leaving;
  std::erase(rows, columns);
  if (std::ranges::is_sorted(rows)) return {};
  rows.push_back(columns);
  const Ints places = inverse_permutation(rows);
  for (int64_t& axis : leaving) axis = places[axis];
  const Ints entering = permutation_of(builder, *before);
  for (int64_t& axis : rows) axis = entering[axis];
  const ValueId product =
      builder.op("MatMul", {builder.op("Transpose", {before->input(0)}, {{"perm", rows}}), layer->input(1)});
  return {builder.op("Transpose", {product}, {{"perm", leaving}})};
}

}  // namespace

Ids merge_transposes(Builder& builder, const Node& node) {
  if (node.def->is_view) return transpose_ungrouped(builder, node);
  const Node* inner = builder.producer(node.input(0));
  if (!node.is("Transpose") || inner == nullptr || !inner->is("Transpose")) return {};
  const Ints both = permuted(permutation_of(builder, *inner), permutation_of(builder, node));
  if (std::ranges::is_sorted(both)) return {inner->input(0)};
  return {builder.op("Transpose", {inner->input(0)}, {{"perm", both}})};
}

Ids cancel_transposes(Builder& builder, const Node& node) {
  if (!node.is("Transpose")) return rejoin_layer(builder, node);
  if (Ids sorted = sort_rows(builder, node); !sorted.empty()) return sorted;
  Region region(builder, node);
  return region.encloses(node.input(0)) ? Ids{region.emit_transposed(node.input(0))} : Ids();
}

Ids transpose_as_view(Builder& builder, const Node& node) {
  if (!node.is("Transpose")) return {};
  const Dims& shape = builder.shape(node.input(0));
  Ints long_axes = permutation_of(builder, node);
  std::erase_if(long_axes, [&](int64_t axis) { return shape[axis] == 1; });
  if (!std::ranges::is_sorted(long_axes)) return {};
  // By way of the squeezed shape, which can always be spelt; the two views merge later if they can.
  Dims squeezed = shape;
  std::erase(squeezed, 1);
  return {view_as(builder, view_as(builder, node.input(0), squeezed), builder.shape(node.output()))};
}

}  // namespace planish
