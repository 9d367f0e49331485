// Keeps values in int8 from layer to layer. Each QuantizeLinear is fused into the node that computes its
// input, so the float tensor between them is never made.
#include "backends/cpu/elementwise/map.hpp"
#include "backends/cpu/int8/output_stage.hpp"
#include "backends/cpu/lowering.hpp"
#include "base/convert.hpp"
#include "ops/math/reduction.hpp"
#include "ops/support/input_facts.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cpu {
namespace {

// Bounds the search above each QuantizeLinear, and with it the recursion.
constexpr int kMaxSteps = 6;
constexpr int64_t kByteValues = 256;
// Within these, no sum or product of dequantised values leaves the range of a float.
constexpr float kMinScale = 1e-16F;
constexpr float kLargestScale = 1e16F;

/// Of a QuantizeLinear or DequantizeLinear between float32 and 8-bit integers, with one fixed scale and zero
/// point.
std::optional<QuantParams> fixed_quant_params(const Builder& builder, const Node& node) {
  if (!is_plain_quantiser(InputFacts(builder, node), builder.dtype(node.output())) ||
      !are_fixed(builder, {node.input(1), node.input(2)})) {
    return {};
  }
  const DType bytes = builder.dtype(node.is("QuantizeLinear") ? node.output() : node.inputs[0]);
  const Tensor* const zero = builder.constant(node.input(2));
  const float step = *builder.constant(node.input(1))->data<float>();
  if (!(step >= kMinScale && step <= kLargestScale)) return {};
  return quant_params_of(bytes, step, zero != nullptr ? zero->raw() : nullptr);
}

class Absorber {
 public:
  Absorber(Builder& builder, const Node& quantiser, QuantParams result)
      : builder_(builder),
        quantiser_(quantiser),
        result_(result),
        dtype_(builder.dtype(quantiser.output())) {}

  /// The value quantised, with no float tensor made on the way; or `kNoValue`.
  ValueId absorb(ValueId id, int steps = kMaxSteps) {
    if (const ValueId found = by_table(id); found != kNoValue) return found;
    const Node* const node = sole_producer(builder_, id);
    if (node == nullptr || steps == 0) return kNoValue;
    if (const auto gemm = ops::kGemm.match(node)) return into_gemm(*node, *gemm);
    if (node->is("Concat")) return into_concat(*node, steps);
    const std::optional<PoolParams> pool = ops::kPool.match(node);
    if (node->is("ReduceMean") || (pool && !pool->is_max))
      return into_mean(*node, pool.value_or(PoolParams()));
    const bool resizes = node->is("Resize") &&
                         node->attrs.get_string("coordinate_transformation_mode", "") != "tf_crop_and_resize";
    if (resizes && node->attrs.get_string("mode", "nearest") != "nearest") return into_resize(*node);
    const bool interleaves = node->is(ops::kInterleave) && node->inputs.size() == 1;
    if (node->def->is_view || pool || resizes || interleaves ||
        is_any_of(*node, {"Transpose", "Slice", "Gather", "Expand", "DepthToSpace"})) {
      Ids inputs = node->inputs;
      inputs[0] = absorb(inputs[0], steps - 1);
      return inputs[0] == kNoValue ? kNoValue : builder_.copy(*node, std::move(inputs)).front();
    }
    if (const ValueId found = into_binary(*node); found != kNoValue) return found;
    return node->is("Relu") ? through_relu(*node, steps) : kNoValue;
  }

 private:
  struct Source {
    ValueId bytes;
    QuantParams quant_params;
  };

  std::optional<Source> source_of(ValueId id) const {
    const Node* const node = builder_.producer(id);
    if (node == nullptr || !node->is("DequantizeLinear")) return {};
    const std::optional<QuantParams> quant_params = fixed_quant_params(builder_, *node);
    return quant_params ? std::optional(Source{node->inputs[0], *quant_params}) : std::nullopt;
  }

  ValueId quantised(ValueId id) {
    Ids inputs = quantiser_.inputs;
    inputs[0] = id;
    return builder_.copy(quantiser_, std::move(inputs)).front();
  }

  /// Rounding keeps order, so a clamp may as well come after the division.
  Clamp in_result_units(Clamp clamp) const { return {clamp.low / result_.scale, clamp.high / result_.scale}; }

  /// What an elementwise function of the 8-bit `source` gives for each of its 256 values, as a constant.
  std::optional<ValueId> tabulate(ValueId id, ValueId& source, int steps) {
    if (const Tensor* fixed = builder_.constant(id);
        id == kNoValue || (fixed != nullptr && fixed->size() == 1))
      return id;
    const Node* const node = builder_.producer(id);
    if (node == nullptr || steps == 0) return {};
    Ids inputs = node->inputs;
    if (source_of(id) && (source == kNoValue || source == inputs[0])) {
      source = inputs[0];
      inputs[0] =
          builder_.add_constant(converted(tensor_of(axis_range(0, kByteValues)), builder_.dtype(source)));
    } else if (node->def->has(trait::elementwise)) {
      for (ValueId& input : inputs) {
        const std::optional<ValueId> table = tabulate(input, source, steps - 1);
        if (!table) return {};
        input = *table;
      }
    } else {
      return {};
    }
    return builder_.copy(*node, std::move(inputs)).front();
  }

  ValueId by_table(ValueId id) {
    ValueId source = kNoValue;
    const std::optional<ValueId> floats = tabulate(id, source, kMaxSteps);
    if (!floats || source == kNoValue) return kNoValue;
    const ValueId table = quantised(*floats);
    const Tensor* const values = builder_.constant(table);
    if (values == nullptr || builder_.rank(id) != builder_.rank(source)) return kNoValue;
    const bool is_identity = dtype_ == builder_.dtype(source) &&
                             to_ints(converted(*values, DType::uint8)) == axis_range(0, kByteValues);
    return is_identity ? source : ops::kLookup.emit(builder_, {source, table}).front();
  }

  ValueId into_gemm(const Node& node, GemmParams layer) {
    PostOps& post_ops = layer.post_ops;
    if (!layer.int8 || builder_.constant(layer.int8->scale.id) == nullptr || post_ops.residual ||
        Epilogue(post_ops).has_second_pass())
      return kNoValue;
    for (InputRef* input : {&post_ops.bias, &layer.int8->scale}) {
      if (*input)
        *input = builder_.op("Div", {input->id, builder_.add_scalar(result_.scale, DType::float32)});
    }
    const auto [low, high] = in_result_units(clamp_of(post_ops.activation));
    post_ops.activation = {"Clip"_fn, low, high};
    layer.int8->result_type = dtype_;
    layer.int8->result = result_;
    return ops::kGemm.emit_again(builder_, node, layer).front();
  }

  ValueId into_concat(const Node& concat, int steps) {
    Ids inputs;
    bool gains = false;
    for (const ValueId id : concat.inputs) {
      const ValueId absorbed = absorb(id, steps - 1);
      gains = gains || absorbed != kNoValue;
      inputs.push_back(absorbed != kNoValue ? absorbed : quantised(id));
    }
    return gains ? builder_.copy(concat, std::move(inputs)).front() : kNoValue;
  }

  ValueId into_mean(const Node& mean, PoolParams pool) {
    const std::optional<Source> source = source_of(mean.inputs[0]);
    if (!source || builder_.dtype(source->bytes) != dtype_) return kNoValue;
    const bool is_global = mean.is("ReduceMean");
    const size_t rank = builder_.rank(source->bytes);
    if (is_global && (rank < 3 || builder_.rank(mean.output()) != rank ||
                      reduced_axes(builder_, mean) != axis_range(1, rank - 1))) {
      return kNoValue;
    }
    pool.data = source->bytes;
    pool.quant_params = {source->quant_params, result_};
    return ops::kPool.emit(builder_, pool).front();
  }

  /// Zero is on the grid, so a Relu may as well come after the rounding.
  ValueId through_relu(const Node& relu, int steps) {
    Ids inputs = quantiser_.inputs;
    inputs[0] = absorb(relu.inputs[0], steps - 1);
    if (inputs[0] == kNoValue) return kNoValue;
    return by_table(builder_.copy(relu, {builder_.op("DequantizeLinear", inputs)}).front());
  }

  ValueId into_resize(Node resize) {
    const std::optional<Source> source = source_of(resize.inputs[0]);
    if (!source || builder_.rank(source->bytes) != 4 || resize.attrs.get_bool("antialias")) return kNoValue;
    Ids inputs = resize.inputs;
    inputs[0] = source->bytes;
    // The region counts only where it is cropped.
    inputs[1] = kNoValue;
    set_params(resize, Int8ResizeParams{{source->quant_params, result_}, dtype_});
    return builder_.op(ops::kInt8Resize, std::move(inputs), resize.attrs);
  }

  /// An Add or a Mul, perhaps under a Relu or Clip.
  ValueId into_binary(const Node& last) {
    Clamp clamp;
    const Node* binary = &last;
    if (is_any_of(last, {"Relu", "Clip"})) {
      const std::optional<Program> program = float_program(InputFacts(builder_, last));
      if (!program || !program->as_unary()) return kNoValue;
      clamp = in_result_units(clamp_of(program->instructions.front().operation));
      binary = sole_producer(builder_, last.inputs[0]);
    }
    if (binary == nullptr || !is_any_of(*binary, {"Add", "Mul"})) return kNoValue;
    const std::optional<Source> a = source_of(binary->inputs[0]), b = source_of(binary->inputs[1]);
    if (!a || !b || builder_.shape(a->bytes) != builder_.shape(b->bytes)) return kNoValue;
    return ops::kInt8Binary
        .emit(builder_, {a->bytes,
                         b->bytes,
                         {a->quant_params, b->quant_params, result_},
                         clamp,
                         dtype_,
                         binary->is("Mul")})
        .front();
  }

  Builder& builder_;
  const Node& quantiser_;
  QuantParams result_;
  DType dtype_;
};

}  // namespace

Ids fuse_quantisation(Builder& builder, const Node& node) {
  const std::optional<QuantParams> result =
      node.is("QuantizeLinear") ? fixed_quant_params(builder, node) : std::nullopt;
  const ValueId bytes = result ? Absorber(builder, node, *result).absorb(node.inputs[0]) : kNoValue;
  return bytes == kNoValue ? Ids() : Ids{bytes};
}

}  // namespace planish::cpu
