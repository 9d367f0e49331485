// CausalConvWithState: a depthwise convolution over time that carries its last inputs from run to run.
#include <algorithm>
#include <cmath>

#include "ops/families.hpp"
#include "ops/support/choice.hpp"

namespace planish {
namespace {

bool applies_silu(const Attributes& attrs) {
  return choice_of(attrs, "activation", {"none", "silu", "swish"}) != 0;
}

void infer_causal_conv(InferContext& ctx) {
  applies_silu(ctx.attrs());
  ctx.require_float(0);
  ctx.require_same_dtype({0, 1, 2, 3});
  const Dims& input = ctx.shape(0, 3);
  ctx.set_shape(0, input);
  const Dims& weights = ctx.shape(1, 3);
  const int64_t dilation = ctx.attrs().get_int("dilation", 1);
  require(dilation >= 1, "the dilation must be at least 1, but is {}", dilation);
  require(!differ(weights[0], input[1]) && !differ(weights[1], 1) && weights[2] != 0,
          "the weights must have the shape [{},1,K], not {}", input[1], weights);
  if (ctx.has_input(2)) unify(ctx.shape(2, 1)[0], input[1], "the size of the bias and the channels");
  const Dims state{input[0], input[1], (weights[2] - 1) * dilation};
  for (size_t axis = 0; axis < state.size() && ctx.has_input(3); ++axis) {
    unify(ctx.shape(3, 3)[axis], state[axis], "the sizes of past_state and of the state");
  }
  ctx.set_shape(1, state);
}

void run_causal_conv(KernelContext& ctx) {
  const bool silu = applies_silu(ctx.attrs());
  const int64_t dilation = ctx.attrs().get_int("dilation", 1);
  const int64_t channels = ctx.input(0).dim(1), length = ctx.input(0).dim(2), taps = ctx.input(1).dim(2);
  const int64_t history = ctx.output(1).dim(2);
  auto* output = ctx.output(0).data<float>();
  std::vector<float> line(history + length);
  for (int64_t row = 0; row < ctx.input(0).dim(0) * channels; ++row) {
    if (ctx.has_input(3)) std::copy_n(ctx.input(3).data<float>() + row * history, history, line.begin());
    std::copy_n(ctx.input(0).data<float>() + row * length, length, line.begin() + history);
    const float* weights = ctx.input(1).data<float>() + row % channels * taps;
    const double bias = ctx.has_input(2) ? ctx.input(2).data<float>()[row % channels] : 0;
    for (int64_t t = 0; t < length; ++t) {
      double sum = bias;
      for (int64_t tap = 0; tap < taps; ++tap) sum += double{weights[tap]} * line[t + tap * dilation];
      *output++ = static_cast<float>(silu ? sum / (1 + std::exp(-sum)) : sum);
    }
    std::copy_n(line.begin() + length, history, ctx.output(1).data<float>() + row * history);
  }
}

}  // namespace

OpList causal_convolution_operators() {
  return {
      {.name = "CausalConvWithState",
       .since = 27,
       .inputs = {2, 4},
       .outputs = {2},
       .attributes = "activation dilation>=29",
       .infer = infer_causal_conv,
       .run = run_causal_conv,
       .widens = true},
  };
}

}  // namespace planish
