// Each case gives a graph and the operators that are left of it, and is run before and after.
#include "passes/passes.hpp"

#include <gtest/gtest.h>

#include <cmath>

#include "base/convert.hpp"
#include "ops/evaluate.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

struct Case {
  const char* formula;
  /// Null where nothing may change.
  const char* operators = nullptr;
};

std::string operators_of(const Graph& graph) {
  std::string names;
  for (const Node& node : graph.nodes) names += (names.empty() ? "" : " ") + node.op;
  return names;
}

void expect_same_results(const Graph& before, const Graph& after, const std::vector<Value>& inputs) {
  const std::vector<Value> wanted = Interpreter(1).run(before, inputs);
  const std::vector<Value> got = Interpreter(1).run(after, inputs);
  for (size_t i = 0; i < wanted.size(); ++i) {
    ASSERT_EQ(got[i].tensor().dtype(), wanted[i].tensor().dtype());
    ASSERT_EQ(got[i].tensor().shape(), wanted[i].tensor().shape());
    const std::vector<double> a = to_doubles(got[i].tensor()), b = to_doubles(wanted[i].tensor());
    const double tolerance = got[i].tensor().dtype() == DType::float16 ? 4e-3 : 1e-5;
    for (size_t j = 0; j < a.size(); ++j) {
      if (a[j] == b[j] || (std::isnan(a[j]) && std::isnan(b[j]))) continue;
      ASSERT_TRUE(std::isfinite(b[j])) << a[j] << " in place of " << b[j];
      ASSERT_NEAR(a[j], b[j], tolerance * (1 + std::abs(b[j])));
    }
  }
}

enum class Inputs : uint8_t { finite, any };

/// `preamble` is put before each formula.
void check(const std::string& preamble, std::initializer_list<Case> cases, Inputs kind = Inputs::finite) {
  for (const Case& test : cases) {
    SCOPED_TRACE(test.formula);
    const Graph before = parse_formula(preamble + test.formula);
    Graph after = before;
    optimise(after, {});
    EXPECT_EQ(operators_of(after), test.operators != nullptr ? test.operators : operators_of(before));
    for (const int64_t size : {0, 1, 3}) expect_same_results(before, after, random_inputs(before, size));
    if (kind == Inputs::finite) continue;
    std::vector<Value> inputs = random_inputs(before, 3);
    std::ranges::copy(std::array{NAN, INFINITY, -INFINITY, 0.0F, 1e30F, -1e30F},
                      inputs[0].tensor().data<float>());
    expect_same_results(before, after, inputs);
  }
}

TEST(Passes, CanBeSwitchedOffByName) {
  const Graph graph = parse_formula("x = float32[n,4]; (x * Sigmoid(x)) * 1");
  Graph some = graph, none = graph;
  optimise(some, {"gated-activations", "no-such-pass"});
  EXPECT_EQ(operators_of(some), "Sigmoid Mul");
  optimise(none, pass_names());
  EXPECT_EQ(operators_of(none), "Sigmoid Mul Mul");
}

TEST(Passes, NoOps) {
  check("x = float32[n,4];",
        {
            {"(x * 1 / 1 - 0) + -0", ""},
            {"Neg(Neg(Pow(Cast(x, to=1), 1)))", ""},
            {"Cast(Cast(x, to=11), to=1)", ""},
            {"Transpose(Expand(Reshape(x, {0,4}), {1,4}), perm={0,1})", ""},
            {"Concat(Slice(Pad(Tile(x, {1,1}), {0,0,0,0}), {0}, {9}, {1}), axis=0)", ""},
            {"Where(Less(0, 1), x, 2)", ""},
            {"x + 0"},  // -0 becomes 0.
            {"1 / x, 0 - x"},
            {"x * Expand(Relu(1), {1,1,1})"},
            {"Where(Less(0, 1), x, weights[2,1,1])"},
            {"Cast(Cast(x, to=10), to=1), Cast(Cast(x, to=6), to=1), Cast(Cast(x, to=9), to=1)"},
            {"Slice(x, {-1}, {-9}, {1}, {-1}), Pad(x, {0,1,0,-1}), Expand(x, {1,1,4})"},
            {"Transpose(float32[4,4])"},
        });
}

TEST(Passes, Duplicates) {
  check("x = float32[n,4];", {
                                 {"Exp(x * 2) - Exp(x * 2)", "Mul Exp Sub"},
                                 {"x * 2, x * 3, Elu(x, alpha=0.5), Elu(x, alpha=0.25)"},
                                 {"Softmax(x, axis=0), Softmax(x, axis=1)"},
                                 {"RandomNormalLike(x) - RandomNormalLike(x)"},
                             });
}

TEST(Passes, UnreadRows) {
  check("x = float32[n,9,4]; w = weights[4,4]; y = MatMul(x, w); ",
        {
            {"Gather(Relu(y) + x, {0}, axis=1)", "Gather MatMul Relu Add"},
            {"Slice(Softmax(y), {-1}, {99}, {1})", "Slice MatMul Softmax"},
            {"Slice(y * weights[9,1], {1}, {8}, {1}, {3})", "Slice MatMul Mul"},
            {"Slice(y, {0, 1}, {2, 2}, {1, 2})", "Slice MatMul"},
            {"Gather(Transpose(Reshape(y, {0,0,2,2}), perm={0,2,1,3}), {3,-1,3}, axis=2)",
             "Gather MatMul Reshape Transpose"},
            {"Gather(MatMul(Softmax(MatMul(y, Transpose(x, perm={0,2,1}))), x), {2}, axis=1)",
             "Transpose Gather MatMul MatMul Softmax MatMul"},
            {"Gather(MatMul(Relu(x), w), {0}, axis=1)", "Relu Gather MatMul"},
            {"Gather(y, {0}, axis=1), y"},
            {"Gather(Softmax(y, axis=1), {0}, axis=1)"},
            {"Gather(y - ReduceMean(y, {1}), {0}, axis=1)"},
            {"Gather(Reshape(y, {0,4,9}), {0}, axis=1)"},
            {"Gather(Concat(x, y, axis=1), {0}, axis=1)"},
            {"Slice(y, {1}, {99}, {1})"},
            {"Slice(y, {3}, {0}, {1}, {-1})"},
        });
  // The two sizes may differ, if one of them is 1.
  check("x = float32[2,a,4]; z = float32[2,b,4]; y = MatMul(x, weights[4,4]) + z; ",
        {{"Gather(y, {-1}, axis=1)", "Gather MatMul Gather Add"}, {"Gather(y, {1}, axis=1)"}});
}

TEST(Passes, UnreadPixels) {
  check(
      "x = float32[n,2,16,16]; w = weights[2,2,3,3]; y = Conv(x, w, pads={2,2,2,2}); p = weights[2,2,1,1]; ",
      {
          {"Slice(Relu(y), {0}, {-2}, {3})", "Conv Relu"},
          {"Slice(y, {1, 2}, {-1, 17}, {2, 3})", "Conv"},
          {"Slice(y, {5, 6}, {9, 14}, {2, 3}, {1, 3})", "Slice Conv"},
          {"Slice(Conv(x, w, strides={2,2}, dilations={2,1}), {1}, {4}, {2}, {2})", "Slice Conv"},
          {"Slice(Conv(x, w, auto_pad=SAME_UPPER, strides={2,2}), {4}, {9}, {2})", "Slice Conv"},
          {"Slice(Conv(Relu(y), w), {0}, {4}, {2})", "Slice Conv Relu Conv"},
          {"Slice(y, {0}, {1}, {2})", "Slice Conv"},
          {"r = Relu(y); Conv(r, p, strides={2,2}), MaxPool(r, kernel_shape={1,1}, strides={2,2})",
           "Conv Relu Conv MaxPool"},
          {"r = Relu(y); Conv(r, p, strides={2,2}), Conv(r, w, strides={2,2})"},
          {"Slice(Conv(x, w), {1}, {99}, {2})"},
      });
  check("x = float32[1,2,t]; ", {{"Slice(Conv(x, weights[2,2,3], pads={2,2}), {0}, {-2}, {2})", "Conv"}});
}

TEST(Passes, LinearLayers) {
  check("x = float32[n,4]; y = MatMul(x, weights[4,6]); ",
        {
            {"MatMul(y, weights[6,3])", "MatMul"},
            {"MatMul(y + weights[6], weights[6,3]) + weights[3]", "MatMul Add"},
            {"MatMul(MatMul(x, weights[4,1]), weights[1,4])"},
            {"MatMul(y, weights[6,3]), y"},
            {"Floor(MatMul(y, weights[6,3]))"},
        });
  check("x = float32[n,2,5,5]; y = Conv(x, weights[6,2,3,3], weights[6], pads={1,1,1,1}); ",
        {
            {"Conv(y, weights[4,6,1,1], weights[4])", "Conv"},
            {"Conv(y, weights[40,6,1,1])"},
            {"Conv(y, weights[4,3,1,1], group=2)"},
            {"Conv(y, weights[4,6,1,1], pads={1,0,0,0})"},
            {"Conv(y, weights[4,6,1,2])"},
        });
}

TEST(Passes, Slices) {
  check("x = float32[n,6,8]; rows = Slice(x, {1}, {-1}, {1}, {2});",
        {
            {"Slice(rows, {-1}, {-9}, {-1}, {-1})", "Slice"},
            {"Slice(rows, {1}, {9})", "Slice"},
            {"Slice(rows, {1}, {2}, {-2})"},
            {"Slice(rows, {1}, {2}, {2}), rows"},
        });
}

TEST(Passes, Sizes) {
  check("x = float32[n,t,8]; y = Relu(x);",
        {
            {"Reshape(y, Concat(Slice(Shape(y), {0}, {2}), {2,4}, axis=0))", "Relu Reshape"},
            {"z = x + float32[n,u,8]; Gather(Shape(Reshape(z, Concat(Shape(x, end=2), {-1,4}, axis=0))), 1)",
             "Shape Reshape"},
            {"Gather(Shape(y), 1)", "Shape Reshape"},
            {"Size(Exp(Transpose(y)))", "Shape Reshape Mul Shape Reshape Mul"},
            {"Expand(weights[8], Concat(Gather(Shape(y), {1}), {1}, axis=0))", "Shape Concat Expand"},
            {"z = NonZero(x); Shape(z), Shape(Neg(z))", "NonZero Shape Concat"},
            {"Shape(Slice(y, {1}, {9}, {1}), start=1, end=2)"},
        });
}

TEST(Passes, Views) {
  check("x = float32[n,t,8]; rows = Reshape(x, {-1,8}); back = Concat(Shape(x, end=2), {-1}, axis=0);",
        {
            {"Flatten(Unsqueeze(Reshape(x, {0,0,2,4}), {4}), axis=2)", "Reshape"},
            {"Unsqueeze(Unsqueeze(x, {0}), {0})", "Unsqueeze"},
            {"Reshape(rows, Shape(x))", ""},
            {"Reshape(MatMul(rows, weights[8,3]) + weights[3], Concat(Shape(x, end=2), {3}, axis=0))",
             "MatMul Add"},
            {"Reshape(MatMul(Reshape(float32[2,3,2,2], {6,4}), weights[4,5]), {2,3,5})", "Reshape MatMul"},
            {"Reshape(MatMul(Flatten(float32[n,2,2]), weights[4,1]) + weights[5], {0,5,1})"},
            {"Reshape(MatMul(Reshape(float32[2,6], {3,4}), weights[4,2]), {2,3})"},
            {"Reshape(MatMul(Reshape(float32[2,3,4], {6,4}), weights[4,2]) + weights[6,1], {2,3,2})"},
        });
}

TEST(Passes, Transposes) {
  check("x = float32[n,3,4]; t = Transpose(x, perm={2,0,1});",
        {
            {"Transpose(t, perm={1,2,0})", ""},
            {"Transpose(t, perm={2,0,1})", "Transpose"},
            {"Transpose(Relu(t * weights[3]) + t, perm={1,2,0})", "Mul Relu Add"},
            {"Transpose(Relu(t), perm={2,0,1})"},
            {"Transpose(Softmax(t), perm={1,2,0})"},
            {"Transpose(t + float32[3], perm={1,2,0})"},
            {"r = Relu(t); Transpose(r, perm={1,2,0}), r"},
            {"Relu(Transpose(Conv(x, weights[2,3,1]), perm={0,2,1}))", "Conv Relu Transpose"},
            {"Relu(Transpose(MatMul(x, weights[4,5]), perm={2,0,1}) + weights[5,1,1])",
             "MatMul Add Relu Transpose"},
            {"Transpose(MatMul(x, weights[4,5]), perm={2,0,1}) + weights[2,5,1,1]"},
            {"Transpose(MatMul(Transpose(x, perm={1,0,2}), weights[4,5]), perm={1,2,0})", "MatMul Transpose"},
            {"Transpose(MatMul(t, weights[3,5]), perm={1,2,0})", "Transpose MatMul Transpose"},
            {"Transpose(MatMul(Transpose(x, perm={1,0,2}), weights[3,4,5]), perm={1,2,0})"},
            {"Transpose(float32[n,1,4], perm={1,0,2})", "Reshape"},
            {"Transpose(float32[n,t,1], perm={2,0,1})", "Reshape Unsqueeze"},
            {"Reshape(Transpose(Reshape(float32[2,3,4,5], {6,4,5}), perm={0,2,1}), {2,3,5,4})", "Transpose"},
            {"Reshape(Transpose(Reshape(float32[2,3,4,5], {6,5,4}), perm={0,2,1}), {2,3,5,4})"},
            {"Reshape(Transpose(Reshape(float32[2,3,4,5], {6,4,5}), perm={0,2,1}), {3,2,5,4})"},
        });
}

TEST(Passes, Strength) {
  check("x = float32[n,4];",
        {
            {"x / weights[4]", "Mul"},
            {"Pow(x, 2), Pow(x, 3), Pow(x, 4), Pow(x, -1)", "Mul Mul Mul Reciprocal"},
            {"x / 0, x / 1e-40, Pow(x, 0.5), Pow(x, 2.0001)"},
            {"Floor(Relu(x / 49)), Cast(x / 7, to=6), Less(x / 3, 1)"},
            {"float16[4] / 3, int32[4] / 3"},
        },
        Inputs::any);
}

TEST(Passes, AffineFolding) {
  check(
      "x = float32[n,4,4,4]; y = Conv(x, weights[4,2,1,1], group=2); m = MatMul(x, weights[4,4]); c = "
      "weights[4];",
      {
          {"BatchNormalization(y, c, weights[4], weights[4], c)", "Conv"},
          {"BatchNormalization(ConvTranspose(x, weights[4,2,2,2], c, group=2), c, c, c, c)", "ConvTranspose"},
          {"BatchNormalization(MatMul(float32[n,3], weights[3,4]), c, c, c, c)", "MatMul Add"},
          {"BatchNormalization(x, c, c, c, c)", "Mul Add"},
          {"BatchNormalization(x + 9999, c, c, c * 0 + 9999, c)", "Add Sub Mul Add"},
          {"BatchNormalization(x, c, c, float32[4], c)"},
          {"(y + Reshape(c, {1,4,1,1})) * 3 - weights[4,1,1]", "Conv"},
          {"(c + m) * weights[4] + 2", "MatMul Add"},
          {"Transpose(m + c, perm={0,3,1,2}) * weights[4,1,1]", "MatMul Add Transpose"},
          {"LayerNormalization(x, c) * weights[4] + c", "LayerNormalization"},
          {"y * c"},
          {"y * weights[1,1,4,1,1]"},
          {"2 - y"},
          {"y * 2, y"},
          {"(y + 8388608) - 8388608"},
          {"Floor(y * 3)"},
          {"m * weights[4,1]"},
          {"Conv(x, weights[1,4,1,1]) * weights[4,1,1]"},
          {"MatMul(x, c) * weights[4]"},
      });
}

TEST(Passes, PaddingFolding) {
  check("x = float32[n,2,5,5]; w = weights[3,2,3,3]; p = {0,0,1,0,0,0,2,1};",
        {
            {"Conv(Pad(x, p), w, pads={1,1,0,0}, strides={2,2})", "Conv"},
            {"Conv(Pad(x, {1,2}, 0, {-1}), w, auto_pad=VALID)", "Conv"},
            {"Conv(Pad(x, p), w, auto_pad=SAME_UPPER)"},
            {"Conv(Pad(x, p, 1), w), Conv(Pad(x, p, mode=edge), w)"},
            {"Conv(Pad(x, {0,0,-1,0,0,0,0,0}), w), Conv(Pad(x, {1,0,0,0,0,0,0,0}), w)"},
            {"MaxPool(Pad(x, p), kernel_shape={2,2})"},
        });
}

TEST(Passes, Activations) {
  check("x = float32[n,4]; e = Erf(x / 1.4142135); r = Clip(x + 3, 0, 6); g = Greater(x, 0);",
        {
            {"x * (e + 1) * 0.5", "Gelu"},
            {"x * (0.5 * (1 + e))", "Gelu"},
            {"(x * 0.5) * (Tanh((x + Pow(x, 3) * 0.044715) * 0.7978846) + 1)", "Gelu"},
            {"0.5 * x * (1 + Tanh(x * 0.7978846 * (1 + 0.044715 * x * x)))", "Gelu"},
            {"x * (Erf(x * 0.7) + 1) * 0.5"},
            {"x * (e + 1) * 0.5, e", "Mul Erf Add Mul Mul"},
            {"Sigmoid(x) * x, x * Sigmoid(1.702 * x)", "Swish Swish"},
            {"x * Sigmoid(Neg(x))"},
            {"x * Tanh(Softplus(x))", "Mish"},
            {"x * r / 6", "HardSwish"},
            {"x * HardSigmoid(x, alpha=0.16666667)", "HardSwish"},
            {"x * HardSigmoid(x), x * Clip(x + 3, 0, 5) * 0.16666667"},
            {"Where(g, x, x * 0.1), Max(x * 0.2, x)", "LeakyRelu LeakyRelu"},
            {"Where(Less(x, 0), weights[4] * x, x)", "PRelu"},
            {"Relu(x) + weights[4] * Relu(Neg(x))", "PRelu"},
            {"Relu(x) + Min(x, 0) * 3", "LeakyRelu"},
            {"Cast(g, to=1) * x + 0 * Cast(Not(g), to=1)", "LeakyRelu"},
            {"Cast(g, to=1) * x", "LeakyRelu"},
            {"Max(x * 2, x), Where(g, x * 0.1, x), Where(Less(x, 0), x * weights[2,1,1], x)"},
        },
        Inputs::any);
}

TEST(Passes, Norms) {
  check(
      "x = float32[n,4,4,4]; g = weights[4]; d = x - ReduceMean(x, {-1}); v = ReduceMean(d * d, {3}) + 1e-5;",
      {
          {"d / Sqrt(v) * g + g", "LayerNormalization"},
          {"d / Sqrt(v) * weights[4,1]", "LayerNormalization Mul"},
          {"d / Sqrt(v), d", "ReduceMean Sub RMSNormalization"},
          {"d / Sqrt(v), v"},
          {"i = Reciprocal(Sqrt(v)) * g; x * i + (g - ReduceMean(x, {-1}) * i)", "LayerNormalization"},
          {"g * (x * (1 / Sqrt(ReduceMean(Pow(x, 2), {-1}) + 1e-6)))", "RMSNormalization"},
          {"d / Sqrt(ReduceMean(d * d, {2,3}) + 0.1)", "ReduceMean Sub RMSNormalization"},
          {"e = x - ReduceMean(x, {2,3}); e / Sqrt(ReduceMean(e * e, {2,3}) + 0.1) * weights[4,1,1]",
           "InstanceNormalization"},
          {"e = x - ReduceMean(x, {1}); e / Sqrt(ReduceMean(e * e, {1}) + 0.1) * weights[4,1,1]",
           "Transpose LayerNormalization Transpose"},
          {"x / Sqrt(ReduceMean(x * x, {2}) + 0.1)"},
          {"y = float32[4,4]; y / Sqrt(ReduceMean(y * y, {1}, keepdims=0) + 0.1)"},
          {"y = float64[4,4]; y / Sqrt(ReduceMean(y * y, {1}) + 0.1)"},
          {"Reshape(InstanceNormalization(Reshape(x, {0,2,32}), weights[2], weights[2]), Shape(x)) * "
           "weights[4,1,1]",
           "GroupNormalization"},
          {"Reshape(InstanceNormalization(Reshape(x, {0,8,8}), weights[8], weights[8]), {0,4,4,4})"},
      });
}

TEST(Passes, SoftmaxAndPooling) {
  check("x = float32[n,4,4,4]; e = Exp(x - ReduceMax(x, {1}));",
        {
            {"e / ReduceSum(e, {-3})", "Softmax"},
            {"e / ReduceSum(e, {2})"},
            {"p = Exp(x); p / ReduceSum(p, {1})"},
            {"ReduceMean(x, {-1,-2})", "GlobalAveragePool"},
            {"ReduceMean(x, {2,3}, keepdims=0)", "GlobalAveragePool Reshape"},
            {"ReduceMean(x, {1,2}), ReduceMean(x, noop_with_empty_axes=0)"},
        });
}

TEST(Passes, AttentionMasks) {
  check(
      "q = float32[n,t,4]; k = float32[n,4,t]; bias = float32[t,t]; mask = float32[n,1,t]; s = MatMul(q, k);",
      {
          {"Softmax(s + bias + mask), Softmax(MatMul(q * 2, k) + bias + mask)",
           "MatMul Add Add Softmax Mul Add Softmax"},
          {"b = s + bias; Softmax(b + mask), b"},
      });
}

TEST(Passes, AttentionScale) {
  check("q = float32[n,2,t,4]; k = float32[n,t,2,4]; kt = Transpose(k, perm={0,2,3,1});",
        {
            {"Softmax(MatMul(q * 0.7, kt * 0.7) + float32[t])", "Transpose MatMul Mul Add Softmax"},
            {"Softmax(MatMul(q, Transpose(k * 0.5, perm={0,2,3,1})) / 3)", "Transpose MatMul Mul Softmax"},
            {"Softmax(MatMul(q * float32[1], kt))", "Transpose Reshape MatMul Mul Softmax"},
            {"Softmax(MatMul(q * weights[4], kt))"},
            {"s = q * 0.5; Softmax(MatMul(s, kt)), s"},
            {"Softmax(MatMul(float16[2,4] * 0.25, float16[4,2]))"},
        });
}

}  // namespace
}  // namespace planish::testing
