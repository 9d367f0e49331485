// Mixtures of experts: each token goes through the feed-forward networks of the few experts that a router
// chooses for it, and their results are averaged by weight.
#include <cmath>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/quantised/block_matmul.hpp"
#include "ops/support/choice.hpp"

namespace planish {
namespace {

/// Both are [tokens, k].
struct Routing {
  Term experts;
  Term weights;
};

Term at_experts(Term values, Term experts) {
  return values.op("GatherElements", {experts}, {{"axis", 1}});
}

/// Among equal scores the last expert wins, as on ONNX Runtime's CPU provider.
Term best_experts(Term scores, int64_t k) {
  Builder& builder = scores.builder();
  const Term reversed = scores.slice(1, scores.ints({-1}), scores.ints({INT64_MIN}), -1);
  const Term places(builder, builder.op("TopK", ids_of({reversed, scores.ints({k})}), {}, 2)[1]);
  return scores.size(1) - scores.ints({1}) - places;
}

/// Phi-3.5's SparseMixer: each of two experts in turn takes its share of a softmax over those that remain
/// and score within 2% of it.
Routing sparse_mixer_routing(Term logits) {
  constexpr double kMargin = 0.02;
  const Term excluded = logits.scalar(-HUGE_VAL), first_column = logits.ints({0}), one = logits.ints({1});
  const Term experts = best_experts(logits, 2);
  const auto share_of = [&](Term expert, Term rivals) {
    const Term score = at_experts(logits, expert);
    const Term is_far = logits.op("Abs").op("Max", {score}) * logits.scalar(kMargin) < score - logits;
    return at_experts(where(is_far, excluded, rivals).op("Softmax"), expert);
  };
  const Term first = experts.slice(1, first_column, one), second = experts.slice(1, one, logits.ints({2}));
  const Term others = where(count_up(logits.size(1)).op("Equal", {first}), excluded, logits);
  return {experts, concat({share_of(first, logits), share_of(second, others)}, 1)};
}

/// With `given_weights`, the logits only choose.
Routing route(const Attributes& attrs, Term logits, Term given_weights) {
  const int64_t k = attrs.get_int("k", 1), count = logits.dim(1).value();
  require(k >= 1 && k <= count, "k must lie between 1 and the {} experts, but is {}", count, k);
  if (attrs.get_bool("use_sparse_mixer")) {
    require(k == 2, "use_sparse_mixer needs k to be 2, not {}", k);
    return sparse_mixer_routing(logits);
  }
  const Term experts = best_experts(logits, k);
  const bool normalises = attrs.get_bool("normalize_routing_weights");
  if (!given_weights) {
    return {experts, normalises ? at_experts(logits, experts).op("Softmax")
                                : at_experts(logits.op("Softmax"), experts)};
  }
  const Term weights = at_experts(widened(given_weights), experts);
  if (!normalises) return {experts, weights};
  const Term sum = weights.op("ReduceSum", {weights.ints({1})});
  return {experts, weights / where(sum.op("Equal", {sum.scalar(0)}), sum.scalar(1), sum)};
}

/// One dense layer of every expert.
struct ExpertLayer {
  /// From [rows, depth] and [rows, choices] to [rows, choices, columns].
  Term operator()(const Attributes& attrs, Term x, Term experts, int64_t expert_count) const {
    const int64_t depth = x.dim(1).value();
    const Term by_column = columns_of(expert_count, depth);
    const Term y = scales ? quantised_product(attrs, x, experts, by_column)
                          : x.op("GroupedMatMul", {widened(by_column), experts}, {{"transB", 1}});
    if (!bias) return y;
    const Dims expected{expert_count, by_column.dim(1)};
    require(may_match(bias.shape(), expected), "a bias must have the shape {}, not {}", expected,
            bias.shape());
    return y + widened(bias.op("Gather", {experts}));
  }

  Term weights;
  Term bias;
  /// Left out for weights that are floats.
  Term scales{};
  Term zero_points{};
  /// Of a quantised weight.
  int64_t bits = 8;

 private:
  /// [experts, columns, depth], or bytes in place of the depth. Older files have the same data under the
  /// shape [experts, depth, columns], with bytes in place of the columns.
  Term columns_of(int64_t expert_count, int64_t depth) const {
    const Shape stored = to_shape(weights.shape());
    const int64_t length = ceil_div((Dim(depth) * bits).value(), 8);
    require(stored.size() == 3 && stored[0] == expert_count && depth > 0 && element_count(stored) > 0 &&
                (stored[2] == length || (stored[1] == depth && stored[1] * stored[2] % length == 0)),
            "weights of shape {} do not suit {} experts with {} inputs each", stored, expert_count, depth);
    return weights.reshape({expert_count, -1, length});
  }

  Term quantised_product(const Attributes& attrs, Term x, Term experts, Term codes) const {
    // The accuracy_level that allows int8.
    constexpr int64_t kRoundingLevel = 4;
    require(bits == 2 || bits == 3 || bits == 4 || bits == 8, "weights must have 2, 3, 4 or 8 bits, not {}",
            bits);
    const int64_t depth = x.dim(1).value(), columns = codes.dim(1).value();
    const Term block_scales = (scales.rank() == 2 ? scales.unsqueeze({2}) : scales).cast(DType::float32);
    const int64_t blocks = block_scales.dim(-1).value(), stated = attrs.get_int("block_size", 0);
    require(blocks > 0, "there are no scales");
    const int64_t block = stated > 0 && blocks > 1 ? stated : ceil_div(depth, blocks);
    const auto unpacked = [&](Term bytes, int64_t count) {
      return bits == 8 ? bytes : bytes.op("Unpack", {x.ints({count}).reshape({})}, {{"bits", bits}});
    };
    Term zeros;
    if (zero_points) {
      zeros = zero_points.rank() == 2 ? unpacked(zero_points, columns).unsqueeze({2})
                                      : unpacked(zero_points, blocks);
    }
    // Codes of three bits would straddle bytes, so they are stored in four, about the same zero.
    if (bits == 3) {
      codes = unpacked(codes, depth).op("Pack", {}, {{"bits", 4}});
      if (!zeros) zeros = codes.scalar(4).op("Expand", {block_scales.op("Shape")});
    }
    return x.op(kGroupedBlockMatMul, {codes, experts, block_scales, zeros},
                {{"bits", bits == 3 ? 4 : bits},
                 {"block_size", block},
                 {"K", depth},
                 {"may_round", attrs.get_int("accuracy_level", 0) == kRoundingLevel}});
  }
};

enum class ExpertActivation : uint8_t { relu, gelu, silu, identity, relu2, swiglu, geglu };

Term clamped_swiglu(const Attributes& attrs, Term gate, Term up) {
  const bool is_clamped = attrs.has("swiglu_limit"),
             clamps_late = attrs.get_bool("swiglu_limit_after_activation");
  const float limit = attrs.get_float("swiglu_limit", 0);
  const auto capped = [&](Term x) { return is_clamped ? x.op("Clip", {Term(), x.scalar(limit)}) : x; };
  const auto swish = [&](Term x) {
    return x.op("Swish", {}, {{"alpha", attrs.get_float("activation_alpha", 1)}});
  };
  if (is_clamped) up = up.op("Clip", {up.scalar(-limit), up.scalar(limit)});
  return (clamps_late ? capped(swish(gate)) : swish(capped(gate))) *
         (up + up.scalar(attrs.get_float("activation_beta", 0)));
}

/// `up` is the third layer's result, if there is one. Otherwise a gated activation finds it within `x`.
Term activated_experts(const Attributes& attrs, Term x, Term up) {
  const auto kind = chosen<ExpertActivation>(
      attrs, "activation_type", {"relu", "gelu", "silu", "identity", "relu2", "swiglu", "geglu"});
  if (kind >= ExpertActivation::swiglu && !up) {
    const int64_t fusion = attrs.get_int("swiglu_fusion", 0), width = x.dim(2).value();
    require(fusion == 1 || fusion == 2, "without a third layer, swiglu_fusion must be 1 or 2, not {}",
            fusion);
    require(width % 2 == 0, "the first layer's {} outputs cannot be split into gates and values", width);
    const bool is_interleaved = fusion == 1;
    up = x.slice(2, x.ints({is_interleaved ? 1 : width / 2}), x.ints({width}), is_interleaved ? 2 : 1);
    x = x.slice(2, x.ints({0}), x.ints({is_interleaved ? width : width / 2}), is_interleaved ? 2 : 1);
  }
  switch (kind) {
    case ExpertActivation::swiglu:
      return clamped_swiglu(attrs, x, up);
    case ExpertActivation::gelu:
    case ExpertActivation::geglu:
      x = x.op("Gelu", {}, {{"approximate", "tanh"}});
      break;
    case ExpertActivation::relu:
      x = x.op("Relu");
      break;
    case ExpertActivation::relu2:
      x = x.op("Relu") * x.op("Relu");
      break;
    case ExpertActivation::silu:
      x = x.op("Swish");
      break;
    case ExpertActivation::identity:
      break;
  }
  return up ? x * up : x;
}

Ids mix_experts(const Attributes& attrs, Term input, Term logits, Term given_weights,
                const std::array<ExpertLayer, 3>& layers) {
  require(input.rank() == 2 || input.rank() == 3, "the input must have rank 2 or 3, but its shape is {}",
          input.shape());
  require(logits.rank() == 2, "router_probs must be a matrix, but its shape is {}", logits.shape());
  // Sizes that the weights fix need not be fixed in the inputs.
  const ExpertLayer& last = layers[1];
  require(last.weights.rank() == 3, "the weights must have rank 3, but their shape is {}",
          last.weights.shape());
  const int64_t count = last.weights.dim(0).value();
  unify(logits.dim(1), count, "the experts of router_probs and of the weights");
  const int64_t hidden = (input.dim(-1).is_constant() ? input.dim(-1) : last.weights.dim(1)).value();
  const Term x = widened(input).op("Flatten", {}, {{"axis", -1}});
  const auto with_width = [](Term matrix, int64_t width) {
    return matrix.op("Reshape", {concat({matrix.size(0), matrix.ints({width})})}, {{"allowzero", 1}});
  };
  const Term tokens = with_width(x, hidden);
  const auto [experts, weights] = route(attrs, with_width(widened(logits), count), given_weights);

  const Term up = layers[2].weights ? layers[2](attrs, tokens, experts, count) : Term();
  const Term inner = activated_experts(attrs, layers[0](attrs, tokens, experts, count), up);
  // From here on each pair of a token and an expert is a row of its own.
  const auto by_pair = [](Term tensor) { return tensor.op("Flatten", {}, {{"axis", 2}}); };
  const Term outer = last(attrs, by_pair(inner), by_pair(experts), count);
  unify(outer.dim(2), hidden, "the outputs of the second layer and the hidden size");
  const Term by_token =
      outer.op("Reshape", {concat({weights.op("Shape"), x.ints({hidden})})}, {{"allowzero", 1}});
  const Term mixed = weights.unsqueeze({1}).op("MatMul", {by_token});
  return ids_of({mixed.op("Reshape", {input.op("Shape")}, {{"allowzero", 1}}).cast(input.dtype())});
}

Ids expand_moe(Builder& builder, const Node& node) {
  const auto [x, logits, w1, b1, w2, b2, w3, b3] = input_terms<8>(builder, node);
  return mix_experts(node.attrs, x, logits, {}, {{{w1, b1}, {w2, b2}, {w3, b3}}});
}

Ids expand_qmoe(Builder& builder, const Node& node) {
  const Attributes& attrs = node.attrs;
  if (attrs.get_string("quant_type", "int") != "int" || attrs.get_int("weights_prepacked", -1) == 1) {
    fail(ErrorCode::unsupported_operator,
         "its weights are laid out for ONNX Runtime's GPU kernels; export the model for the CPU, with int4 "
         "or int8 weights");
  }
  const auto [x, logits, w1, s1, b1, w2, s2, b2, w3, s3, b3, z1, z2, z3, given_weights] =
      input_terms<15>(builder, node);
  require(s1 && s2 && !w3 == !s3, "each layer's weights need scales");
  const auto bits = [&](std::string_view name) {
    return attrs.get_int(name, attrs.get_int("expert_weight_bits", 4));
  };
  return mix_experts(attrs, x, logits, given_weights,
                     {{{w1, b1, s1, z1, bits("fc1_expert_weight_bits")},
                       {w2, b2, s2, z2, bits("fc2_expert_weight_bits")},
                       {w3, b3, s3, z3, bits("fc3_expert_weight_bits")}}});
}

}  // namespace

OpList expert_operators() {
  return {
      grouped_block_matmul_operator(),
      microsoft_composite("MoE", {5, 8}, expand_moe,
                          "activation_alpha activation_beta activation_type k normalize_routing_weights "
                          "swiglu_fusion swiglu_limit swiglu_limit_after_activation use_sparse_mixer"),
      microsoft_composite("QMoE", {6, 21}, expand_qmoe,
                          "accuracy_level activation_alpha activation_beta activation_type block_size "
                          "expert_weight_bits fc1_expert_weight_bits fc2_expert_weight_bits "
                          "fc3_expert_weight_bits k normalize_routing_weights quant_type swiglu_fusion "
                          "swiglu_limit swiglu_limit_after_activation use_sparse_mixer weights_prepacked"),
  };
}

}  // namespace planish
