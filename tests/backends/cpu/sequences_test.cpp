// Recurrent layers and Fourier transforms against the reference kernels.
#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "ops/support/spelling.hpp"
#include "support/trial.hpp"

namespace planish {
namespace {

using testing::Trial;

TEST(FastKernels, Recurrence) {
  for (int seed = 0; seed < 180; ++seed) {
    Trial t(seed);
    const int64_t gates = t.one_of({1, 3, 4});
    const bool is_lstm = gates == 4;
    const std::string_view direction = std::array{"forward", "reverse", "bidirectional"}[t.between(0, 2)];
    const int64_t directions = direction == "bidirectional" ? 2 : 1;
    const int64_t steps = t.between(1, 6), batch = t.between(1, 9), features = t.between(1, 9),
                  hidden = t.between(1, 40), width = gates * hidden;
    const auto state = [&] {
      return t.maybe() ? t.op("Tanh", {t.input({directions, batch, hidden})}) : kNoValue;
    };
    Ids inputs{t.input({steps, batch, features}),
               t.weights({directions, width, features}, 0.3F),
               t.weights({directions, width, hidden}, 0.2F),
               t.maybe() ? t.weights({directions, 2 * width}) : kNoValue,
               t.maybe() ? t.whole_numbers({batch}, DType::int32, 0, steps) : kNoValue,
               state()};
    Attributes attrs{{"hidden_size", hidden}, {"direction", direction}};
    if (t.maybe()) attrs.set({"clip", 1.5F});
    if (gates == 3) attrs.set({"linear_before_reset", t.maybe()});
    if (is_lstm) {
      inputs.insert(inputs.end(), {state(), t.maybe() ? t.weights({directions, 3 * hidden}) : kNoValue});
      attrs.set({"input_forget", t.maybe()});
    }
    if (attrs.has("clip")) {
      std::vector<std::string> names(directions * std::max<int64_t>(gates - 1, 1));
      for (std::string& name : names)
        name = t.pick<std::string_view>(
            {"Sigmoid", "Tanh", "Relu", "LeakyRelu", "HardSigmoid", "Elu", "Softsign", "Softplus"});
      attrs.set({"activations", names});
    }
    EXPECT_TRUE(t.check(t.builder.op(is_lstm      ? "LSTM"
                                     : gates == 3 ? "GRU"
                                                  : "RNN",
                                     inputs, attrs, is_lstm ? 3 : 2))
                    .ends_with("recurrence;"))
        << seed;
  }
}

TEST(FastKernels, LinearAttention) {
  for (int seed = 0; seed < 120; seed += 3) {
    Trial t(seed);
    const int64_t rule = t.between(0, 3), heads = t.between(1, 3), readers = t.between(1, 2),
                  rows = t.between(2, 20), columns = t.between(1, 80), length = t.between(1, 7);
    const auto tokens = [&](int64_t width) { return t.input({2, length, width}, 0.2F); };
    const Ids inputs{tokens(heads * readers * rows),
                     tokens(heads * rows),
                     tokens(heads * columns),
                     t.maybe() ? t.input({2, heads, rows, columns}) : kNoValue,
                     rule % 2 == 1 ? tokens(t.maybe() ? heads : heads * rows) : kNoValue,
                     rule >= 2 ? tokens(t.maybe() ? heads : 1) : kNoValue};
    const Attributes attrs{
        {"q_num_heads", heads * readers},
        {"kv_num_heads", heads},
        {"update_rule", std::string_view(std::array{"linear", "gated", "delta", "gated_delta"}[rule])}};
    t.check(t.builder.op("LinearAttention", inputs, attrs, t.between(2, 3)));
  }
}

TEST(FastKernels, CausalConvolutionWithState) {
  for (int seed = 0; seed < 30; ++seed) {
    Trial t(seed);
    const int64_t taps = t.between(1, 4), dilation = t.between(1, 2);
    const Ids inputs{t.input({2, 5, t.between(0, 40)}), t.weights({5, 1, taps}),
                     t.maybe() ? t.weights({5}) : kNoValue,
                     t.maybe() ? t.input({2, 5, (taps - 1) * dilation}) : kNoValue};
    t.check(t.builder.op(
        "CausalConvWithState", inputs,
        {{"dilation", dilation}, {"activation", std::string_view(t.maybe() ? "silu" : "none")}}, 2));
  }
}

TEST(FastKernels, FourierTransforms) {
  // An infinity gives a pattern of NaN that depends on the order of the passes, so these have none.
  for (int seed = 0; seed < 300; seed += 3) {
    Trial t(seed);
    const int64_t length = t.one_of({1, 2, 3, 8, 30, 49, 105, 400, 512}), parts = t.between(1, 2);
    const bool is_inverse = t.maybe(), is_one_sided = is_inverse == (parts == 2) && t.maybe();
    const auto number = [&](int64_t value) { return t.builder.add_constant(tensor_of(Ints{value}, {})); };
    const ValueId lines = t.input({t.between(1, 7), t.between(1, length + 3), t.between(1, 3), parts}, 0.1F);
    t.check({t.op("DFT", {lines, number(length), number(1)},
                  {{"inverse", is_inverse}, {"onesided", is_one_sided}}),
             t.op("STFT",
                  {t.input({2, length + t.between(0, 900), parts}, 0.1F), number(t.between(9, 99)),
                   t.maybe() ? t.input({length}) : kNoValue, number(length)},
                  {{"onesided", parts == 1 && t.maybe()}})});
  }
}

TEST(FastKernels, ANaNStaysInItsOwnFrame) {
  Trial t(0);
  std::vector<float> samples(64, 1);
  samples[9] = NAN;
  const Tensor spectra = t.result(t.op("DFT", {t.input(tensor_of(samples, {8, 8, 1}))}));
  for (int64_t frame = 0; frame < 8; ++frame)
    EXPECT_EQ(std::isnan(spectra.data<float>()[frame * 16]), frame == 1);
}

}  // namespace
}  // namespace planish
