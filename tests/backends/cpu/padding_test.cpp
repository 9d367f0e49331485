// Which tokens are found to be live. test_padding.py checks the answers of whole models.
#include <gtest/gtest.h>

#include "backends/cpu/backend.hpp"
#include "backends/cpu/operators.hpp"
#include "base/convert.hpp"
#include "support/formula.hpp"
#include "support/trial.hpp"

namespace planish::cpu {
namespace {

/// For one sequence of six tokens, with a mask of one row or of six.
Ints live_tokens(const std::vector<float>& mask, const Ints& positions) {
  backend();
  testing::Trial t(0);
  const LiveTokensParams::Mask params{t.input(tensor_of(mask, {1, std::ssize(mask) / 6, 6})), true, false,
                                      100};
  return to_ints(
      t.result(ops::kLiveTokens.emit(t.builder, {t.input({1, 6, 4}), {params}, {}, positions}).front()));
}

TEST(Padding, LiveTokensAreOneSpan) {
  constexpr float o = -200;
  EXPECT_EQ(live_tokens({0, 0, 0, o, o, o}, {0}), Ints({1, 1, 1, 0, 0, 0}));
  EXPECT_EQ(live_tokens({o, o, 0, o, 0, o}, {-2}), Ints({0, 0, 1, 1, 1, 0}));
  EXPECT_EQ(live_tokens({o, o, 0, 0, o, o}, {0}), Ints({1, 1, 1, 1, 0, 0}));
  EXPECT_EQ(live_tokens({0, o, o, -99, o, o}, {0}), Ints({1, 1, 1, 1, 0, 0}));
  EXPECT_EQ(live_tokens({o, o, o, o, o, o}, {0}), Ints(6, 1));
  // Each of the first three tokens sees the next, and the fifth sees the last.
  std::vector<float> chain(36, o);
  for (const int query : {0, 1, 2, 3, 4, 5}) chain[7 * query] = 0;
  for (const int query : {0, 1, 2, 4}) chain[7 * query + 1] = 0;
  EXPECT_EQ(live_tokens(chain, {1}), Ints({0, 1, 1, 1, 0, 0}));
}

float depth_of_mask(const std::string& data) {
  Graph graph = testing::parse_formula(
      "x = float32[n,t,8]; mask = float32[n,1,t]; h = " + data +
      "; w = weights[8,8]; s = MatMul(MatMul(h, w), Transpose(MatMul(h, w), perm={0,2,1}));"
      "Gather(MatMul(Softmax(s + mask), MatMul(h, w)), {0}, axis=1)");
  backend().lower(graph, {});
  const auto found =
      std::ranges::find_if(graph.nodes, [](const Node& node) { return node.is(ops::kLiveTokens); });
  return found == graph.nodes.end() ? 0 : ops::kLiveTokens.params(*found).masks.at(0).depth;
}

TEST(Padding, AMaskOfMinusTenThousandHidesOnlyBoundedScores) {
  // Weights of about 1 stretch a normalised row to a length of about 8 * sqrt(8).
  const float bounded = depth_of_mask("LayerNormalization(x, weights[8])");
  EXPECT_GT(bounded, 800);
  EXPECT_LT(bounded, 2000);
  EXPECT_GE(depth_of_mask("Relu(x)"), 1e8F);
}

}  // namespace
}  // namespace planish::cpu
