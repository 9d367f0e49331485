// What build options do to a model's interface.
#include <algorithm>
#include <set>

#include "base/fail.hpp"
#include "compiler/compile.hpp"
#include "compiler/network_impl.hpp"
#include "runtime/names.hpp"
#include "runtime/signature.hpp"

namespace planish {
namespace {

void apply_shapes(TensorInfo& input, const std::vector<Shape>& shapes) {
  const auto expect = [&](bool condition, const std::string& problem) {
    if (!condition) fail(ErrorCode::invalid_option, "the shapes for \"{}\" {}", input.name, problem);
  };
  expect(shapes.size() == 1 || shapes.size() == 3,
         text("must be one, or three (smallest, usual and largest), but there are {}", shapes.size()));
  expect(input.kind == TensorInfo::Kind::tensor, text("cannot apply to {}", input));
  if (!input.shape) input.shape.emplace(shapes.front().size());
  const Shape* smaller = &shapes.front();
  for (const Shape& shape : shapes) {
    expect(std::ranges::none_of(shape, [](int64_t size) { return size < 0; }),
           text("include {}, which has a negative size", shape));
    expect(allows(input, shape), text("include {}, which does not fit {}", shape, input));
    expect(std::ranges::equal(*smaller, shape, std::less_equal()),
           text("must not shrink, but {} comes before {}", *smaller, shape));
    element_count(shape);
    smaller = &shape;
  }
  // A shape outside a profile still runs, so a profile fixes nothing but the rank.
  if (shapes.size() > 1) return;
  for (size_t axis = 0; axis < input.shape->size(); ++axis) (*input.shape)[axis] = {shapes.front()[axis]};
}

}  // namespace

void check_node_names(const Network& network, const BuildOptions& options) {
  std::set<std::string> missing(options.keep_fp32.begin(), options.keep_fp32.end());
  if (missing.empty()) return;
  for_each_node(network.impl().model.graph, [&](const Node& node) {
    if (node.origin && !node.origin->name.empty()) missing.erase(node.origin->name);
  });
  if (missing.empty()) return;
  fail(ErrorCode::invalid_option, "cannot keep {} in fp32: the model has no such node",
       quoted_list({missing.begin(), missing.end()}));
}

void apply_sizes(const BuildOptions& options, std::vector<TensorInfo>& inputs,
                 std::vector<TensorInfo>& outputs) {
  fix_dims(options.dims, inputs, outputs);
  for (const auto& [name, shapes] : options.shapes) {
    apply_shapes(inputs[index_of(inputs, name, "input", ErrorCode::invalid_option)], shapes);
  }
}

}  // namespace planish
