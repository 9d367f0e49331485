#include "vision/sketch.hpp"

#include "base/convert.hpp"
#include "base/fail.hpp"
#include "compiler/network_impl.hpp"

namespace planish::vision {
namespace {

// The first in which Resize can antialias.
constexpr int64_t kOpset = 18, kIrVersion = 8;

}  // namespace

Term Sketch::add(Fact fact, DType dtype) {
  return {this, graph_.add_value(std::move(fact), text("{}/{}", prefix_, graph_.values.size())), dtype};
}

Term Sketch::input(std::string name, DType dtype, std::optional<Dims> shape) {
  graph_.inputs.push_back(graph_.add_value(Fact::tensor(dtype, std::move(shape)), std::move(name)));
  return {this, graph_.inputs.back(), dtype};
}

void Sketch::output(std::string name, Term term, std::optional<Dims> shape) {
  graph_.outputs.push_back(op("Identity", {term}).id);
  graph_.values[graph_.outputs.back()] = {std::move(name), Fact::tensor(term.dtype, std::move(shape))};
}

Term Sketch::ints(const Ints& values) {
  return add(Fact::of(tensor_of(values)), DType::int64);
}

Term Sketch::vector(const std::vector<double>& values, DType dtype) {
  return add(Fact::of(converted(tensor_of(values), dtype)), dtype);
}

Term Sketch::scalar(double value, DType dtype) {
  return add(Fact::of(scalar_tensor(value, dtype)), dtype);
}

std::vector<Term> Sketch::node(std::string_view op, const std::vector<Term>& inputs, Attributes attrs,
                               const std::vector<DType>& outputs) {
  Node& node = graph_.nodes.emplace_back();
  node.op = op, node.opset = kOpset, node.attrs = std::move(attrs);
  for (const Term& input : inputs) node.inputs.push_back(input.id);
  std::vector<Term> results;
  for (const DType dtype : outputs) node.outputs.push_back(results.emplace_back(add({}, dtype)).id);
  return results;
}

Network Sketch::network(std::map<std::string, std::string> metadata) const {
  Model model;
  model.graph = graph_;
  model.graph.name = prefix_;
  remove_unused(model.graph);
  model.ir_version = kIrVersion;
  model.opsets[""] = kOpset;
  model.producer_name = "planish";
  model.metadata = std::move(metadata);
  return make_network(std::move(model));
}

Term op(std::string_view name, const std::vector<Term>& inputs, Attributes attrs, DType dtype) {
  const Term& first = inputs.front();
  return first.sketch->node(name, inputs, std::move(attrs),
                            {dtype == DType::undefined ? first.dtype : dtype})[0];
}

Term operator+(Term a, Term b) {
  return op("Add", {a, b});
}

Term operator-(Term a, Term b) {
  return op("Sub", {a, b});
}

Term operator*(Term a, Term b) {
  return op("Mul", {a, b});
}

Term operator/(Term a, Term b) {
  return op("Div", {a, b});
}

Term operator/(Term a, double b) {
  return a / number_like(a, b);
}

Term operator>(Term a, double b) {
  return op("Greater", {a, number_like(a, b)}, {}, DType::boolean);
}

Term number_like(Term term, double value) {
  return term.sketch->scalar(value, term.dtype);
}

Term cast(Term term, DType dtype) {
  return term.dtype == dtype ? term : op("Cast", {term}, {{"to", dtype}}, dtype);
}

Term concat(const std::vector<Term>& terms, int64_t axis) {
  return op("Concat", terms, {{"axis", axis}});
}

Term slice(Term term, int64_t start, int64_t end, int64_t axis) {
  return op("Slice", {term, term.sketch->ints({start}), term.sketch->ints({end}), term.sketch->ints({axis})});
}

Term gather(Term term, Term positions, int64_t axis) {
  return op("Gather", {term, positions}, {{"axis", axis}});
}

Term pick(Term term, int64_t position, int64_t axis) {
  return op("Squeeze", {slice(term, position, position + 1, axis), term.sketch->ints({axis})});
}

Term unsqueeze(Term term, const Ints& axes) {
  return op("Unsqueeze", {term, term.sketch->ints(axes)});
}

Term largest(Term term, int64_t axis) {
  return op("ReduceMax", {term, term.sketch->ints({axis})}, {{"keepdims", 0}});
}

Term place_of_largest(Term term, int64_t axis) {
  return op("ArgMax", {term}, {{"axis", axis}, {"keepdims", 0}}, DType::int64);
}

Term sizes_of(Term term, int64_t start, int64_t end) {
  return op("Shape", {term}, {{"start", start}, {"end", end}}, DType::int64);
}

Term best_of(Term vector, int64_t most) {
  const Term count = op("Min", {sizes_of(vector, 0, 1), vector.sketch->ints({most})});
  return vector.sketch->node("TopK", {vector, count}, {}, {vector.dtype, DType::int64})[1];
}

}  // namespace planish::vision
