// Two linear layers with nothing between them are one, which is less work unless the first is a bottleneck.
#include <cmath>

#include "ops/nn/window.hpp"
#include "ops/support/term.hpp"
#include "passes/analysis/pattern.hpp"
#include "passes/rewrites/rules.hpp"

namespace planish {
namespace {

/// The product is made by a reference kernel, in about a tenth of a second.
constexpr int64_t kMaxMultiplyAdds = int64_t{1} << 27;

/// For weights that are [depth, middle] and [middle, columns], or their transposes.
bool is_worth_merging(const Builder& builder, ValueId first, ValueId second, int64_t middle) {
  const auto is_moderate = [](float weight) { return std::abs(weight) <= 65536; };
  for (const ValueId id : {first, second}) {
    const Tensor* const weights = builder.constant(id);
    if (weights == nullptr || weights->dtype() != DType::float32 || weights->size() == 0 ||
        builder.reader_count(id) > 1)
      return false;
  }
  const Tensor &a = *builder.constant(first), &b = *builder.constant(second);
  const int64_t merged = a.size() / middle * (b.size() / middle);
  return merged < a.size() + b.size() && merged <= kMaxMultiplyAdds / middle &&
         std::ranges::all_of(a.values<float>(), is_moderate) &&
         std::ranges::all_of(b.values<float>(), is_moderate);
}

Ids merge_dense_layers(Builder& builder, const Node& node) {
  using namespace pattern;
  static const Pattern x = any(), first = constant(), bias = constant(), second = constant();
  static const Pattern layer = op("MatMul", {x, first});
  static const Pattern layers = op("MatMul", {(layer + bias) | layer, second});
  const Match found = match(builder, node, layers);
  if (!found || builder.rank(found[first]) != 2 || builder.rank(found[second]) != 2) return {};
  const Term w1(builder, found[first]), b1(builder, found[bias]), w2(builder, found[second]);
  if ((b1 && b1.shape() != Dims{w2.dim(0)}) ||
      !is_worth_merging(builder, w1.id(), w2.id(), w2.dim(0).value()))
    return {};
  const Term y = Term(builder, found[x]).op("MatMul", {w1.op("MatMul", {w2})});
  return ids_of({b1 ? y + b1.op("MatMul", {w2}) : y});
}

/// Any convolution, and then one of a single pixel.
Ids merge_convolutions(Builder& builder, const Node& node) {
  const Node* const first = sole_producer(builder, node.inputs[0]);
  if (first == nullptr || !first->is("Conv") || first->attrs.get_int("group", 1) != 1 ||
      node.attrs.get_int("group", 1) != 1 || !are_fixed(builder, {first->input(2), node.input(2)}))
    return {};
  const auto [x, w1, b1] = input_terms<3>(builder, *first);
  const auto [middle, w2, b2] = input_terms<3>(builder, node);
  Shape shape = to_shape(w2.shape());
  const Window window = Window::of_convolution(node.attrs, spatial_sizes(shape));
  const Ints ones(window.rank(), 1);
  if (window.kernel != ones || window.strides != ones || window.pads != Ints(2 * window.rank()) ||
      !is_worth_merging(builder, w1.id(), w2.id(), shape[1]))
    return {};
  const Term mixer = w2.reshape({0, -1});
  shape = to_shape(w1.shape());
  shape[0] = -1;
  const Term weights = mixer.op("MatMul", {w1.reshape({0, -1})}).reshape(shape);
  const Term bias = b1 ? plus(mixer.op("MatMul", {b1}), b2) : b2;
  return builder.copy(*first, ids_of({x, weights, bias}));
}

}  // namespace

Ids merge_linear_layers(Builder& builder, const Node& node) {
  return node.is("Conv") ? merge_convolutions(builder, node) : merge_dense_layers(builder, node);
}

}  // namespace planish
