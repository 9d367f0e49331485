// Work that is done while a product's results are still in cache.
#include "backends/cpu/elementwise/program.hpp"
#include "backends/cpu/gemm/epilogue.hpp"
#include "backends/cpu/lowering.hpp"
#include "backends/cpu/steps.hpp"
#include "ops/support/input_facts.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

// Narrower lines make poor products, and the whole image is then small enough for the cache anyway.
constexpr int64_t kNarrowestBottleneck = 14;
// Each line passes over all the weights, which must stay in the smallest second-level cache.
constexpr size_t kMaxBottleneckBytes = 200 << 10;

bool is_bare_depthwise(const Node& node) {
  return node.is(ops::kDepthwise) && node.inputs.size() <= kExpansion;
}

/// Whether each line of this depthwise convolution is worth a product of its own with these weights.
bool suits_lines(const Builder& builder, const Node& filter, const Node& product) {
  const Tensor* const expansion = builder.constant(filter.input(kExpansion));
  const size_t bytes =
      builder.constant(product.inputs[1])->byte_size() + (expansion != nullptr ? expansion->byte_size() : 0);
  return filter.attrs.get_ints("kernel_shape").size() == 2 &&
         filter.attrs.get_int("typical_width", 0) >= kNarrowestBottleneck && bytes <= kMaxBottleneckBytes &&
         product.input(kDenseGates) == kNoValue;
}

/// The product that makes this value for one reader alone, if it has no activation yet.
const Node* open_product(const Builder& builder, ValueId id) {
  const Node* const node = sole_producer(builder, id);
  return node != nullptr && builder.dtype(id) == DType::float32 &&
                 (node->is(ops::kDense) || node->is(ops::kBlockDense) || node->is(ops::kConv) ||
                  node->is(ops::kIntegerProduct) || is_bare_depthwise(*node)) &&
                 !Epilogue::has_activation(node->attrs)
             ? node
             : nullptr;
}

Ids with_input(Builder& builder, const Node& product, size_t index, ValueId id) {
  Ids inputs = product.inputs;
  inputs.resize(std::max(inputs.size(), index + 1), kNoValue);
  inputs[index] = id;
  return builder.copy(product, std::move(inputs));
}

Ids fuse_addend(Builder& builder, ValueId result, ValueId addend) {
  const Node* const product = open_product(builder, result);
  if (product == nullptr || product->input(Epilogue::kResidual) != kNoValue) return {};
  const int64_t columns = product->attrs.get_int("columns");
  const Tensor* const values = float_weights(builder, addend);
  if (values != nullptr && values->rank() <= builder.rank(result) &&
      (values->size() == 1 || (values->size() == columns && values->dim(-1) == columns))) {
    Tensor bias = padded_bias(values, columns);
    if (const Tensor* earlier = builder.constant(product->input(Epilogue::kBias))) {
      for (int64_t i = 0; i < columns; ++i) bias.data<float>()[i] += earlier->data<float>()[i];
    }
    return with_input(builder, *product, Epilogue::kBias, builder.add_constant(bias));
  }
  if (product->is(ops::kDepthwise) || builder.shape(addend) != builder.shape(result)) return {};
  return with_input(builder, *product, Epilogue::kResidual, addend);
}

Ids fuse_activation(Builder& builder, const Node& node) {
  const std::optional<Program> program = Program::of(InputFacts(builder, node));
  if (!program || program->instructions.size() != 1 || builder.dtype(node.output()) != DType::float32)
    return {};
  const auto& [operation, arguments] = program->instructions.front();
  if (arguments[1] != arguments[0] || arguments[2] != arguments[0]) return {};
  const ValueId result = node.inputs[arguments[0]];
  const Node* const product = open_product(builder, result);
  if (product == nullptr || builder.rank(node.output()) != builder.rank(result)) return {};
  Node fused = *product;
  Epilogue::set_activation(fused.attrs, operation);
  return builder.copy(fused, fused.inputs);
}

/// The depthwise node with the product's weights and bias at `place`, and its activation under `prefix`.
Node with_product(Node filter, const Node& product, size_t place, std::string_view prefix) {
  filter.inputs.resize(std::max(filter.inputs.size(), place + 2), kNoValue);
  filter.inputs[place] = product.inputs[1];
  filter.inputs[place + 1] = product.input(Epilogue::kBias);
  filter.attrs.set({text("{}activation", prefix), product.attrs.get_floats("activation")});
  return filter;
}

}  // namespace

Ids fuse_epilogue(Builder& builder, const Node& node) {
  for (size_t i = 0; i < 2 && node.is("Add"); ++i) {
    if (Ids fused = fuse_addend(builder, node.inputs[i], node.inputs[1 - i]); !fused.empty()) return fused;
  }
  return fuse_activation(builder, node);
}

Ids fuse_bottleneck(Builder& builder, const Node& node) {
  const Node* const before =
      node.is(ops::kDense) || is_bare_depthwise(node) ? sole_producer(builder, node.inputs[0]) : nullptr;
  if (before == nullptr) return {};
  if (before->is(ops::kDense) && node.is(ops::kDepthwise)) {
    if (before->input(Epilogue::kResidual) != kNoValue || !suits_lines(builder, node, *before)) return {};
    Node block = with_product(node, *before, kExpansion, "expansion_");
    block.inputs[0] = before->inputs[0];
    return builder.copy(block, block.inputs);
  }
  if (!before->is(ops::kDepthwise) || !node.is(ops::kDense) || before->input(kProjection) != kNoValue ||
      !suits_lines(builder, *before, node))
    return {};
  Node block = with_product(*before, node, kProjection, "projection_");
  block.inputs[Epilogue::kResidual] = node.input(Epilogue::kResidual);
  block.attrs.set({"columns", node.attrs.get_int("columns")});
  return builder.copy(block, block.inputs);
}

Ids fuse_gates(Builder& builder, const Node& node) {
  const Node* const scaling = node.is(ops::kDense) ? sole_producer(builder, node.inputs[0]) : nullptr;
  for (size_t i = 0; scaling != nullptr && scaling->is("Mul") && i < 2; ++i) {
    Dims expected = builder.shape(scaling->inputs[i]);
    if (expected.size() < 3) continue;
    std::fill(expected.begin() + 1, expected.end() - 1, 1);
    if (builder.shape(scaling->inputs[1 - i]) != expected) continue;
    Node gated = node;
    gated.inputs[0] = scaling->inputs[i];
    return with_input(builder, gated, kDenseGates, scaling->inputs[1 - i]);
  }
  return {};
}

}  // namespace planish::cpu
