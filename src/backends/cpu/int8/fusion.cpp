// Keeps values in 8 bits from layer to layer, by taking each QuantizeLinear back into what made its input.
#include "backends/cpu/elementwise/program.hpp"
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
// Within these, no sum or quotient of dequantised values leaves the range of a float.
constexpr float kMinScale = 1e-16F;
constexpr float kLargestScale = 1e16F;

/// Of a QuantizeLinear or DequantizeLinear between float32 and bytes, with one fixed scale and zero point.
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
    if (node->is(ops::kIntegerProduct)) return into_product(*node);
    if (node->is("Concat")) return into_concat(*node, steps);
    if (node->is("ReduceMean") || (node->is(ops::kPool) && !node->attrs.get_bool("is_max")))
      return into_mean(*node);
    if (node->def->is_view || node->is(ops::kPool) ||
        is_any_of(*node, {"Transpose", "Slice", "Gather", "Expand"})) {
      Ids inputs = node->inputs;
      inputs[0] = absorb(inputs[0], steps - 1);
      return inputs[0] == kNoValue ? kNoValue : builder_.copy(*node, std::move(inputs)).front();
    }
    return into_add(*node);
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
  void set_clamp(Attributes& attrs, Clamp clamp) const {
    Epilogue::set_activation(attrs, {Function::clamp, clamp.low / result_.scale, clamp.high / result_.scale});
  }

  /// What an elementwise function of the bytes of `source` gives for each of them, as a constant.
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
    return is_identity ? source : builder_.op(ops::kLookup, {source, table}, {{"output_dtype", dtype_}});
  }

  ValueId into_product(const Node& product) {
    const Epilogue epilogue(product.attrs);
    if (epilogue.activation.function != Function::identity ||
        product.input(Epilogue::kResidual) != kNoValue ||
        builder_.constant(product.input(OutputStage::kScale)) == nullptr) {
      return kNoValue;
    }
    Node fused = product;
    for (const size_t input : {Epilogue::kBias, OutputStage::kScale}) {
      ValueId& id = fused.inputs[input];
      if (id == kNoValue) continue;
      id = builder_.op("Div", {id, builder_.add_scalar(result_.scale, DType::float32)});
    }
    set_clamp(fused.attrs, epilogue.clamp);
    fused.attrs.set({"output_dtype", dtype_});
    fused.attrs.set(encodings_attribute({result_}));
    return builder_.copy(fused, fused.inputs).front();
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

  ValueId into_mean(const Node& mean) {
    const std::optional<Source> source = source_of(mean.inputs[0]);
    if (!source || builder_.dtype(source->bytes) != dtype_) return kNoValue;
    const bool is_global = mean.is("ReduceMean");
    const size_t rank = builder_.rank(source->bytes);
    if (is_global && (rank < 3 || builder_.rank(mean.output()) != rank ||
                      reduced_axes(builder_, mean) != axis_range(1, rank - 1))) {
      return kNoValue;
    }
    Attributes attrs = is_global ? Attributes() : mean.attrs;
    attrs.set(encodings_attribute({source->quant_params, result_}));
    return builder_.op(ops::kPool, {source->bytes}, std::move(attrs));
  }

  /// An Add, perhaps under a Relu or Clip.
  ValueId into_add(const Node& last) {
    Attributes attrs{{"output_dtype", dtype_}};
    const Node* add = &last;
    if (is_any_of(last, {"Relu", "Clip"})) {
      const std::optional<Program> program = Program::of(InputFacts(builder_, last));
      if (!program || program->instructions.size() != 1) return kNoValue;
      const Operation& operation = program->instructions.front().operation;
      if (operation.function != Function::clamp) return kNoValue;
      set_clamp(attrs, {operation.alpha, operation.beta});
      add = sole_producer(builder_, last.inputs[0]);
    }
    if (add == nullptr || !add->is("Add")) return kNoValue;
    const std::optional<Source> a = source_of(add->inputs[0]), b = source_of(add->inputs[1]);
    if (!a || !b || builder_.shape(a->bytes) != builder_.shape(b->bytes)) return kNoValue;
    attrs.set(encodings_attribute({a->quant_params, b->quant_params, result_}));
    return builder_.op(ops::kByteAdd, {a->bytes, b->bytes}, std::move(attrs));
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
