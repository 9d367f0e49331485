#include "passes/analysis/typical_shapes.hpp"

#include <gtest/gtest.h>

#include "support/formula.hpp"

namespace planish::testing {
namespace {

Shape typical_result(std::string_view formula) {
  const Graph graph = parse_formula(formula);
  return typical_shapes_of(graph, {})[graph.outputs[0]];
}

TEST(TypicalShapes, OpenSizesAreGuessed) {
  EXPECT_EQ(typical_result("Relu(float32[n,3,h,w])"), (Shape{1, 3, 224, 224}));
}

TEST(TypicalShapes, OneThatNoTensorCanHaveIsUnknown) {
  EXPECT_EQ(typical_result("Relu(float32[1000000000,1000,h,w])"), Shape());
}

}  // namespace
}  // namespace planish::testing
