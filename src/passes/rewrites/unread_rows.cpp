// Moves a Slice or a Gather back through nodes that work row by row, so that layers compute only the rows
// that are read. A classifier that reads its first token then computes one row of its last layer.
#include <map>

#include "base/convert.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/source_axes.hpp"
#include "passes/rewrites/rules.hpp"
#include "passes/rewrites/selection.hpp"

namespace planish {
namespace {

bool is_layer(const Node& node) {
  return is_any_of(node, {"MatMul", "MatMulInteger", kBlockMatMul, "Conv"});
}

/// Finds the nodes of which nothing is read but one selection, and emits them again without the rest.
class UnreadRows {
 public:
  /// `readers` is how many of the value's readers take this selection.
  UnreadRows(Builder& builder, const Selection& selection, ValueId root, size_t axis, size_t readers = 1)
      : builder_(builder), selection_(selection), root_(root) {
    add_readers(root, axis, readers);
    while (!ready_.empty()) {
      const ValueId id = ready_.back();
      ready_.pop_back();
      join(id, uses_[id].axis);
    }
    std::ranges::reverse(members_);
    drop_members_before_layers();
  }

  /// `kNoValue` if nothing would be gained.
  ValueId narrowed() {
    if (members_.empty()) return kNoValue;
    const Dim& size = builder_.shape(root_)[uses_[root_].axis];
    if (needs_copies() && !selection_.is_narrow(builder_, size)) return kNoValue;
    for (const Member& member : members_) narrowed_[{member.node->output(), member.axis}] = emit(member);
    return narrowed_[{root_, uses_[root_].axis}];
  }

 private:
  struct Use {
    size_t axis = 0;
    size_t readers = 0;
  };
  struct Member {
    const Node* node;
    size_t axis;
    SourceAxes sources;
    std::optional<CroppedWindow> window;
  };

  void add_readers(ValueId id, size_t axis, size_t count) {
    Use& use = uses_.try_emplace(id, Use{axis}).first->second;
    if (use.axis != axis) return;
    use.readers += count;
    if (use.readers == builder_.reader_count(id)) ready_.push_back(id);
  }

  void join(ValueId id, size_t axis) try {
    const Node* const node = builder_.producer(id);
    const auto has_readers = [&](ValueId other) { return other != id && builder_.reader_count(other) > 0; };
    if (node == nullptr || node->output() != id || std::ranges::any_of(node->outputs, has_readers)) return;
    if (node->is("Conv") && axis >= 2 && selection_.indices == kNoValue)
      return members_.push_back({node, axis, {}, CroppedWindow(builder_, *node, selection_, axis)});

    const SourceAxes sources = source_axes(builder_.graph(), *node, axis);
    if (sources.empty() || (is_layer(*node) && sources[1] && has_packed_weights(*node))) return;
    for (size_t i = 0; i < sources.size(); ++i) {
      const bool may_broadcast =
          sources[i] && builder_.shape(node->inputs[i])[*sources[i]] != builder_.shape(id)[axis];
      if (may_broadcast && !selection_.is_at_an_end(builder_)) return;
    }
    members_.push_back({node, axis, sources, {}});
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i]) add_readers(node->inputs[i], *sources[i], 1);
    }
  } catch (const Undetermined&) {
    return;
  }

  /// Whether taking some of the layer's columns would keep its weights from being packed at build time.
  bool has_packed_weights(const Node& layer) const {
    if (builder_.constant(layer.inputs[1]) == nullptr) return builder_.rank(layer.inputs[1]) == 2;
    return !layer.is("MatMul") || (selection_.indices != kNoValue && !builder_.constant(selection_.indices));
  }

  /// Ahead of the first layer, a selection would save little and stand in the way of fusions.
  void drop_members_before_layers() {
    std::erase_if(members_, [&](const Member& member) {
      const bool stays = is_layer(*member.node) ||
                         std::ranges::any_of(member.node->inputs, [&](ValueId id) { return is_member(id); });
      if (stays) narrowed_[{member.node->output(), member.axis}] = kNoValue;
      return !stays;
    });
  }

  bool is_member(ValueId id) const {
    return uses_.contains(id) && narrowed_.contains({id, uses_.at(id).axis});
  }

  bool needs_copies() const {
    return std::ranges::any_of(members_, [&](const Member& member) {
      for (size_t i = 0; i < member.sources.size(); ++i) {
        if (member.sources[i] && !is_member(member.node->inputs[i])) return true;
      }
      return member.window && member.window->crops_input();
    });
  }

  ValueId emit(const Member& member) {
    if (member.window) return member.window->emit(builder_, *member.node);
    Ids inputs = member.node->inputs;
    Dims shape = builder_.shape(member.node->output());
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (!member.sources[i]) continue;
      const auto [place, is_new] = narrowed_.try_emplace({inputs[i], *member.sources[i]});
      if (is_new) place->second = selection_.of(builder_, inputs[i], *member.sources[i]);
      inputs[i] = place->second;
      shape[member.axis] = builder_.shape(inputs[i])[*member.sources[i]];
    }
    if (member.node->def->is_view) return view_as(builder_, inputs[0], shape);
    const ValueId result = builder_.copy(*member.node, inputs).front();
    // A Slice of the whole axis, say, may be no such thing on a shorter one.
    const bool broadcasts = member.node->def->has(trait::elementwise) || member.node->is("MatMul");
    if (!broadcasts && builder_.shape(result)[member.axis] != shape[member.axis]) throw Undetermined{};
    return result;
  }

  Builder& builder_;
  Selection selection_;
  ValueId root_;
  std::map<ValueId, Use> uses_;
  /// Values that only members read.
  Ids ready_;
  std::vector<Member> members_;
  std::map<std::pair<ValueId, size_t>, ValueId> narrowed_;
};

Ids move_gather(Builder& builder, const Node& node) {
  const ValueId data = node.inputs[0];
  if (builder.rank(node.inputs[1]) > 1 || builder.producer(data) == nullptr) return {};
  const Selection selection{view_as(builder, node.inputs[1], {product(builder.shape(node.inputs[1]))})};
  const size_t axis = normalise_axis(node.attrs.get_int("axis", 0), builder.rank(data));
  const ValueId rows = UnreadRows(builder, selection, data, axis).narrowed();
  return rows == kNoValue ? Ids() : Ids{view_as(builder, rows, builder.shape(node.output()))};
}

/// One axis at a time. The next sweep takes the next.
Ids move_slice(Builder& builder, const Node& node) {
  if (!are_fixed(builder, Ids(node.inputs.begin() + 1, node.inputs.end()))) return {};
  const auto listed = [&](size_t i) { return to_ints(*builder.constant(node.inputs[i])); };
  const Ints starts = listed(1), ends = listed(2);
  const Ints axes = node.input(3) != kNoValue ? listed(3) : axis_range(0, starts.size());
  const Ints steps = node.input(4) != kNoValue ? listed(4) : Ints(starts.size(), 1);
  for (size_t i = 0; i < starts.size(); ++i) {
    const size_t axis = normalise_axis(axes[i], builder.rank(node.inputs[0]));
    if (steps[i] <= 0 || steps[i] > INT32_MAX ||
        builder.shape(node.output())[axis] == builder.shape(node.inputs[0])[axis])
      continue;
    const Selection selection{.start = starts[i], .end = ends[i], .step = steps[i]};
    Ids inputs{UnreadRows(builder, selection, node.inputs[0], axis).narrowed()};
    if (inputs[0] == kNoValue) continue;
    if (starts.size() == 1) return inputs;
    for (Ints others : {starts, ends, axes, steps}) {
      others.erase(others.begin() + static_cast<ptrdiff_t>(i));
      inputs.push_back(builder.add_ints(others));
    }
    return {builder.op("Slice", inputs)};
  }
  return {};
}

/// The strides of a window of one pixel with no pads, which skips the pixels between. Otherwise empty.
Ints skipping_strides(const Graph& graph, const Node& node) {
  Ints kernel = node.attrs.get_ints("kernel_shape");
  const Tensor* const weights = node.is("Conv") ? &graph.fact(node.inputs[1]).constant : nullptr;
  if (weights != nullptr && *weights) kernel.assign(weights->shape().begin() + 2, weights->shape().end());
  const bool skips = is_any_of(node, {"Conv", "MaxPool"}) && node.output(1) == kNoValue && !kernel.empty() &&
                     std::ranges::count(kernel, 1) == std::ssize(kernel) &&
                     !node.attrs.get_bool("ceil_mode") &&
                     std::ranges::all_of(node.attrs.get_ints("pads"), [](int64_t pad) { return pad == 0; });
  return skips ? node.attrs.get_ints("strides") : Ints();
}

/// Where every reader of a value skips the same pixels, as at the end of a stage of the original ResNet.
class StrideMover {
 public:
  explicit StrideMover(const Graph& graph) {
    for (const Node& node : graph.nodes) {
      if (!is_any_of(node, {"Conv", "MaxPool"})) continue;
      const Ints strides = skipping_strides(graph, node);
      for (size_t i = 0; i < strides.size(); ++i) {
        if (strides[i] > 1) ++skips_[{node.inputs[0], i, strides[i]}].readers;
      }
    }
  }

  Ids operator()(Builder& builder, const Node& node) {
    if (!is_any_of(node, {"Conv", "MaxPool"})) return {};
    Ints strides = skipping_strides(builder.graph(), node);
    for (size_t i = 0; i < strides.size(); ++i) {
      const auto found = skips_.find({node.inputs[0], i, strides[i]});
      if (found == skips_.end()) continue;
      Skip& skip = found->second;
      if (const size_t readers = std::exchange(skip.readers, 0))
        skip.pixels = UnreadRows(builder, {.step = strides[i]}, node.inputs[0], i + 2, readers).narrowed();
      if (skip.pixels == kNoValue) continue;
      Node dense = node;
      strides[i] = 1;
      dense.attrs.set({"strides", strides});
      dense.inputs[0] = skip.pixels;
      return builder.copy(dense, dense.inputs);
    }
    return {};
  }

 private:
  struct Skip {
    /// 0 once the first has been met.
    size_t readers = 0;
    ValueId pixels = kNoValue;
  };

  /// By value, spatial axis and stride.
  std::map<std::tuple<ValueId, size_t, int64_t>, Skip> skips_;
};

}  // namespace

SweepRule unread_row_remover(const Graph& graph) {
  return [move_strides = StrideMover(graph)](Builder& builder, const Node& node) mutable {
    if (node.is("Gather")) return move_gather(builder, node);
    return node.is("Slice") ? move_slice(builder, node) : move_strides(builder, node);
  };
}

}  // namespace planish
