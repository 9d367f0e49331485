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
  if (options.keep_fp32.empty() && options.layers.empty()) return;
  Graph graph = network.impl().model.graph;
  name_nodes(graph);
  std::set<std::string> names;
  for_each_node(graph, [&](const Node& node) {
    if (node.origin) names.insert(node.origin->name);
  });
  std::vector<std::string> missing = options.keep_fp32;
  std::erase_if(missing, [&](const std::string& pattern) {
    return std::ranges::any_of(names, [&](const std::string& name) { return matches_name(pattern, name); });
  });
  if (!missing.empty())
    fail(ErrorCode::invalid_option, "cannot keep {} in fp32: the model has no such node",
         quoted_list(missing));
  for (const auto& [name, layer] : options.layers) {
    if (!names.contains(name)) fail(ErrorCode::invalid_option, "the model has no layer \"{}\"", name);
    if (!precision_named(layer.format))
      fail(ErrorCode::invalid_option, "there is no format \"{}\" for the layer \"{}\"", layer.format, name);
  }
}

void apply_sizes(const BuildOptions& options, std::vector<TensorInfo>& inputs,
                 std::vector<TensorInfo>& outputs) {
  fix_dims(options.dims, inputs, outputs);
  for (const auto& [name, shapes] : options.shapes) {
    apply_shapes(inputs[index_of(inputs, name, "input", ErrorCode::invalid_option)], shapes);
  }
}

}  // namespace planish
