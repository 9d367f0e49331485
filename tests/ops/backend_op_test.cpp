// Typed parameters, functions named by a hash, and rules that replace the outputs of several nodes.
#include "ops/backend_op.hpp"

#include <gtest/gtest.h>

#include "ops/registry.hpp"
#include "passes/fusion/operation.hpp"
#include "support/formula.hpp"

namespace planish {
namespace {

struct InnerParams {
  InputRef input;
  std::string name;
  PLANISH_FIELDS(input, name)
};

struct OuterParams {
  InputRef missing, data;
  std::optional<InnerParams> absent, present;
  std::vector<Ints> lists;
  std::array<float, 2> floats;
  DType dtype;
  PLANISH_FIELDS(missing, data, absent, present, lists, floats, dtype)
};

TEST(BackendOp, ParametersSurviveANode) {
  Node node;
  set_params(node, OuterParams{.data = 7,
                               .present = InnerParams{9, "caf\xc3\xa9"},
                               .lists = {{}, {INT64_MIN, 3}},
                               .floats = {-0.0F, INFINITY},
                               .dtype = DType::int8});
  EXPECT_EQ(node.inputs, (Ids{7, 9}));

  // Rewrites change a node's inputs without knowing its parameters.
  node.inputs = {70, 90};
  const auto params = params_of<OuterParams>(node);
  EXPECT_FALSE(params.missing);
  EXPECT_FALSE(params.absent);
  EXPECT_EQ(params.data.id, 70U);
  EXPECT_EQ(params.present.value().input.id, 90U);
  EXPECT_EQ(params.present.value().input.index, 1U);
  EXPECT_EQ(params.present.value().name, "caf\xc3\xa9");
  EXPECT_EQ(params.lists, (std::vector<Ints>{{}, {INT64_MIN, 3}}));
  EXPECT_TRUE(std::signbit(params.floats[0]));
  EXPECT_EQ(params.floats[1], INFINITY);
  EXPECT_EQ(params.dtype, DType::int8);
}

TEST(Function, NoTwoNamesCollide) {
  std::set<std::string_view> names{"Affine",     "FMod",     "MulAdd", "Between", "ShiftLeft",
                                   "ShiftRight", "GeluTanh", "Square", "ToBool"};
  for (const OpDef* def : all_operators()) names.insert(def->name);
  std::set<Function> functions;
  for (const std::string_view name : names)
    EXPECT_TRUE(functions.insert(function_named(name)).second) << name;
}

/// The operators that are left once Relu and the Neg that it reads have become the two halves of one Split.
std::string after_taking_over(std::string_view formula) {
  Graph graph = testing::parse_formula(formula);
  rewrite(graph, [](Builder& builder, const Node& node) -> Ids {
    if (!node.is("Relu")) return {};
    const ValueId x = builder.producer(node.inputs[0])->inputs[0];
    const Ids halves =
        builder.op("Split", {builder.op("Concat", {x, x}, {{"axis", 0}})}, {{"num_outputs", 2}}, 2);
    builder.replace(node.inputs[0], halves[1]);
    return {halves[0]};
  });
  std::string left;
  for (const Node& node : graph.nodes) left += node.op + " ";
  return left;
}

TEST(Builder, ANodeTakesOverAnEarlierValue) {
  EXPECT_EQ(after_taking_over("y = Neg(float32[4]); Relu(y), Exp(y), y"), "Concat Split Exp ");
}

TEST(Builder, EarlierReadersKeepTheValueThatTheyRead) {
  EXPECT_EQ(after_taking_over("y = Neg(float32[4]); Sin(y), Relu(y), Exp(y)"), "Neg Sin Concat Split Exp ");
}

}  // namespace
}  // namespace planish
