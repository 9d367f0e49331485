// Plants a mistake among the real passes, switches or kernels, and has it found.
#include "tools/bisect.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "compiler/compare.hpp"
#include "compiler/network_impl.hpp"
#include "ops/builder.hpp"
#include "passes/passes.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

using Names = std::vector<std::string>;

// Node 3 is the first Abs to meet a negative number, and node 5 is the only Tanh.
constexpr const char* kFormula =
    "x = float32[n,4]; y = Abs(Sigmoid(x)); z = Abs(MatMul(x, weights[4,4])); Softmax(Tanh(y - z)), y";

Suspects honest_build() {
  const auto graph = std::make_shared<Graph>(parse_formula(kFormula));
  for (int64_t i = 0; i < std::ssize(graph->nodes); ++i) {
    graph->nodes[i].origin = std::make_shared<Origin>(Origin{.index = i, .op = graph->nodes[i].op});
  }
  const Backend& backend = find_backend("cpu");
  return {{describe(*graph, graph->inputs), describe(*graph, graph->outputs), graph},
          {},
          pass_names(),
          optimised,
          &backend,
          backend.native_target()};
}

void replace(Graph& graph, std::string_view from, std::string_view to) {
  rewrite(graph, [&](Builder& builder, const Node& node) {
    return node.is(from) ? Ids{builder.op(to, node.inputs)} : Ids();
  });
}

/// It runs before those already there, and its name goes among theirs.
void plant_pass(Suspects& suspects, const std::string& name, std::string_view from, std::string_view to) {
  suspects.passes.insert(suspects.passes.begin() + std::ssize(suspects.passes) / 3, name);
  suspects.optimise = [=, rest = suspects.optimise](Compiled compiled, const BuildOptions& options) {
    const auto graph = std::make_shared<Graph>(*compiled.graph);
    if (std::ranges::count(options.disable, name) == 0) replace(*graph, from, to);
    compiled.graph = graph;
    return rest(std::move(compiled), options);
  };
}

/// The CPU backend with a switch that takes Tanh for Sin, and a kernel for Softmax that only copies.
class FaultyBackend final : public Backend {
 public:
  std::string_view name() const override { return "faulty"; }
  Names targets() const override { return cpu_.targets(); }
  std::string native_target() const override { return cpu_.native_target(); }

  Names switches() const override {
    Names names = cpu_.switches();
    names.insert(names.begin() + 1, "tanh-as-sin");
    return names;
  }

  void lower(Graph& graph, const LowerOptions& options) const override {
    if (std::ranges::count(options.disabled, "tanh-as-sin") == 0) replace(graph, "Tanh", "Sin");
    cpu_.lower(graph, options);
  }

  Call bind(const BindRequest& request) const override {
    if (!request.node.is("Softmax")) return cpu_.bind(request);
    const auto copy = [count = element_count(request.output_shape())](const Frame& frame) {
      std::copy_n(frame.input(0), count, frame.output());
    };
    return {.run = copy, .kernel = "lazy softmax"};
  }

 private:
  const Backend& cpu_ = find_backend("cpu");
};

Fault fault_of(const Suspects& suspects) {
  return find_fault(suspects, random_inputs(*suspects.model.graph, 5), {.threads = 1});
}

void expect_fault(const Fault& fault, std::string_view kind, const Names& culprits, int64_t node_index) {
  EXPECT_EQ(to_string(fault.kind), kind);
  EXPECT_EQ(fault.culprits, culprits);
  ASSERT_TRUE(fault.node);
  EXPECT_EQ(fault.node->node_index, node_index) << to_string(*fault.node);
}

TEST(Bisect, NamesAWrongPassAndTheFirstNodeThatItHarms) {
  Suspects suspects = honest_build();
  plant_pass(suspects, "drop-abs", "Abs", "Identity");
  expect_fault(fault_of(suspects), "pass", {"drop-abs"}, 3);
}

TEST(Bisect, NamesBothPassesWhereOneMakesWhatTheOtherGetsWrong) {
  Suspects suspects = honest_build();
  plant_pass(suspects, "relu-as-exp", "Relu", "Exp");
  suspects.passes.insert(suspects.passes.begin(), "add-relu");
  suspects.optimise = [rest = suspects.optimise](Compiled compiled, const BuildOptions& options) {
    const auto graph = std::make_shared<Graph>(*compiled.graph);
    rewrite(*graph, [&](Builder& builder, const Node& node) {
      const bool applies = node.is("Sigmoid") && std::ranges::count(options.disable, "add-relu") == 0;
      return applies ? Ids{builder.op("Relu", builder.copy(node, node.inputs))} : Ids();
    });
    compiled.graph = graph;
    return rest(std::move(compiled), options);
  };
  expect_fault(fault_of(suspects), "pass", {"add-relu", "relu-as-exp"}, 0);
}

TEST(Bisect, LeavesAloneAPassThatIsDisabled) {
  Suspects suspects = honest_build();
  plant_pass(suspects, "drop-abs", "Abs", "Identity");
  suspects.options.disable = {"drop-abs"};
  const Fault fault = fault_of(suspects);
  EXPECT_EQ(fault.kind, Fault::Kind::engine);
  EXPECT_FALSE(fault.node);
}

TEST(Bisect, NamesAWrongSwitchAndThenAWrongKernel) {
  const FaultyBackend backend;
  Suspects suspects = honest_build();
  suspects.backend = &backend;
  expect_fault(fault_of(suspects), "lowering", {"tanh-as-sin"}, 5);

  suspects.options.disable = {"tanh-as-sin"};
  const Fault fault = fault_of(suspects);
  expect_fault(fault, "kernel", {"lazy softmax"}, 6);
  EXPECT_EQ(fault.kernels, Names{"lazy softmax"});
}

TEST(Compare, AllowsRoundingAndNothingElse) {
  const auto floats = [](const std::vector<float>& values) { return Value(tensor_of(values)); };
  const auto mismatch = [](const Value& actual, const Value& expected) {
    return compare_values(actual, expected, std::nullopt).mismatch;
  };
  EXPECT_EQ(mismatch(floats({1000, 0.0625, NAN, INFINITY}), floats({1000, 0, NAN, INFINITY})), "");
  EXPECT_EQ(mismatch(floats({1000, 0.25, INFINITY}), floats({1000, 0, INFINITY})),
            "element [1] is 0.25, not 0");
  EXPECT_EQ(mismatch(floats({1, NAN}), floats({1, 2})), "element [1] is nan, not 2");
  EXPECT_EQ(mismatch(floats({INFINITY}), floats({-INFINITY})), "element [0] is inf, not -inf");
  EXPECT_EQ(mismatch(floats({0.5}), floats({0})), "element [0] is 0.5, not 0");
  EXPECT_EQ(mismatch(floats({1}), floats({1, 1})), "it is float32[1], not float32[2]");
  EXPECT_EQ(mismatch(tensor_of(Ints{0, 1000000}, {1, 2}), tensor_of(Ints{0, 1000001}, {1, 2})),
            "element [0,1] is 1000000, not 1000001");
  EXPECT_EQ(mismatch(tensor_of(Names{"a"}), tensor_of(Names{"b"})), "element [0] is \"a\", not \"b\"");
  EXPECT_EQ(
      mismatch(Value::sequence({floats({1}), floats({2})}), Value::sequence({floats({1}), floats({3})})),
      "in item 1, element [0] is 2, not 3");
  EXPECT_EQ(mismatch(Value::sequence({}), Value::sequence({floats({1})})), "it has 0 items, not 1");
  EXPECT_EQ(mismatch(Value(), floats({1})), "it is none, not a tensor");
}

}  // namespace
}  // namespace planish::testing
