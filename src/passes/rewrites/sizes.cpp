// Exporters ask for the shape of whatever tensor is at hand, and each such reader stops a fusion. This reads
// each size from a tensor that exists in any case, and skips the Gather and Unsqueeze nodes on the way.
#include <algorithm>
#include <unordered_map>

#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

class SizeRedirector {
 public:
  Ids operator()(Builder& builder, const Node& node) {
    if (!has_seen_inputs_) {
      for (const ValueId id : builder.graph().inputs) offer(builder, id, true);
      has_seen_inputs_ = true;
    }
    // Nothing is fused into the input of a layer with weights.
    if (is_any_of(node, {"Conv", "ConvTranspose", "MatMul"}) && builder.constant(node.input(1)) != nullptr) {
      offer(builder, node.input(0), true);
    }
    if (node.def->has(trait::reads_only_shape)) offer(builder, node.input(0), false);
    if (node.is("Size")) return {count_elements(builder, builder.shape(node.input(0)))};

    const Fact& fact = builder.fact(node.output());
    if (!fact.elements || fact.dtype != DType::int64 || node.outputs.size() != 1) return {};
    const auto is_at_hand = [&](const Dim& size) { return size.is_constant() || find(size) != nullptr; };
    if (!std::ranges::all_of(*fact.elements, is_at_hand)) return {};
    return {view_as(builder, assemble(builder, *fact.elements), builder.shape(node.output()))};
  }

 private:
  struct Source {
    Dim size;
    ValueId tensor = kNoValue;
    int64_t axis = 0;
    /// Whether reading this tensor's shape prevents no fusion. Any other tensor is used only until such a one
    /// is found.
    bool is_free = false;
  };

  void offer(const Builder& builder, ValueId id, bool is_free) {
    const Fact& fact = builder.fact(id);
    if (!fact.is_tensor() || !fact.shape) return;
    for (int64_t axis = 0; axis < std::ssize(*fact.shape); ++axis) {
      const Dim& size = (*fact.shape)[axis];
      if (size.is_constant() || size.is_unknown()) continue;
      Source& source = sources_[to_string(size)];
      if (source.tensor == kNoValue || (is_free && !source.is_free)) source = {size, id, axis, is_free};
    }
  }

  const Source* find(const Dim& size) const {
    const auto entry = sources_.find(to_string(size));
    return entry != sources_.end() && entry->second.size == size ? &entry->second : nullptr;
  }

  /// A vector of these sizes, from runs of numbers and runs of neighbouring axes.
  ValueId assemble(Builder& builder, const Dims& sizes) const {
    Ids pieces;
    for (auto next = sizes.begin(); next != sizes.end();) {
      if (next->is_constant()) {
        const auto last =
            std::find_if(next, sizes.end(), [](const Dim& size) { return !size.is_constant(); });
        pieces.push_back(builder.add_ints(to_shape(Dims(next, last))));
        next = last;
        continue;
      }
      const Source* source = find(*next);
      if (source == nullptr) throw Undetermined{};
      const Dims& shape = builder.shape(source->tensor);
      const auto [last, end] = std::mismatch(next, sizes.end(), shape.begin() + source->axis, shape.end());
      pieces.push_back(
          builder.op("Shape", {source->tensor}, {{"start", source->axis}, {"end", end - shape.begin()}}));
      next = last;
    }
    return pieces.size() == 1 ? pieces.front() : builder.op("Concat", pieces, {{"axis", 0}});
  }

  ValueId count_elements(Builder& builder, const Dims& shape) const {
    ValueId count = builder.add_scalar(1, DType::int64);
    for (const Dim& size : shape) {
      count = builder.op("Mul", {count, view_as(builder, assemble(builder, {size}), {})});
    }
    return count;
  }

  std::unordered_map<std::string, Source> sources_;
  bool has_seen_inputs_ = false;
};

}  // namespace

SweepRule size_redirector() {
  return SizeRedirector();
}

}  // namespace planish
