// If.
#include <algorithm>

#include "base/log.hpp"
#include "ops/control/body.hpp"
#include "ops/control/facts.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

// An operator that only raises an error. It is all that remains of a branch that cannot run on the shapes
// that reach it, which is no fault in a model that never takes that branch.
constexpr std::string_view kFailure = "planish::Fail";

void infer_failure(InferContext& ctx) {
  for (size_t i = 0; i < ctx.output_count(); ++i) ctx.output(i) = {};
}

void run_failure(KernelContext& ctx) {
  throw_error(ErrorCode::invalid_node, std::string(ctx.attrs().get_string("message")));
}

bool fails(const Graph& branch) {
  return branch.nodes.size() == 1 && branch.nodes.front().is(kFailure);
}

std::shared_ptr<const Graph> failing_branch(const Node& node, const Diagnostic& problem) {
  auto graph = std::make_shared<Graph>();
  Builder builder(*graph);
  for (size_t i = 0; i < node.capture_count; ++i) builder.add_input({});
  graph->outputs = builder.op(kFailure, {}, {{"message", problem.message}}, node.outputs.size());
  graph->nodes.front().origin = std::make_shared<const Origin>(
      Origin{problem.node_index, problem.node_name, problem.op, problem.opset, problem.path});
  return graph;
}

const Graph& branch(const Node& node, bool condition) {
  const Graph& graph = node.attrs.get_graph(condition ? "then_branch" : "else_branch");
  require(graph.outputs.size() == node.outputs.size(), "has {} outputs, but a branch gives {}",
          node.outputs.size(), graph.outputs.size());
  require(graph.inputs.size() == node.capture_count, "a branch takes no inputs");
  return graph;
}

Ids expand_if(Builder& builder, const Node& node) {
  const Tensor* const condition = builder.constant(node.input(0));
  if (condition == nullptr) return {};
  Graph taken = branch(node, to_int(*condition) != 0);
  if (fails(taken)) return {};
  remove_unused(taken);
  return builder.inline_graph(taken, Ids(node.inputs.begin() + 1, node.inputs.end()));
}

void specialise_if(const Builder& builder, Node& node) {
  std::vector<Diagnostic> problems;
  size_t failures = 0;
  for (const bool condition : {true, false}) {
    const Graph& original = branch(node, condition);
    std::shared_ptr<const Graph> graph;
    try {
      graph = specialised(builder, node, original, {});
    } catch (const Error& error) {
      problems.insert(problems.end(), error.diagnostics().begin(), error.diagnostics().end());
      graph = failing_branch(node, diagnose(node, error).front());
    }
    failures += fails(*graph) ? 1 : 0;
    node.attrs.set({condition ? "then_branch" : "else_branch", std::move(graph)});
  }
  if (problems.empty()) return;
  const auto is_invalid = [](const Diagnostic& problem) { return problem.code == ErrorCode::invalid_node; };
  if (failures == 2 || !std::ranges::all_of(problems, is_invalid)) throw Error(std::move(problems));
  log_message(Severity::info, "a branch will fail if it is ever taken: {}", problems.front());
}

void infer_if(InferContext& ctx) {
  const DType dtype = ctx.dtype(0);
  require(dtype == DType::boolean || dtype == DType::undefined, "the condition must be bool, but is {}",
          dtype);
  only_element(ctx, 0);
  const Graph* first = &branch(ctx.node(), true);
  const Graph* second = &branch(ctx.node(), false);
  if (fails(*first)) first = second;
  if (fails(*second)) second = first;
  for (size_t i = 0; i < ctx.output_count(); ++i) {
    ctx.output(i) = join(first->fact(first->outputs[i]), second->fact(second->outputs[i]));
  }
}

void run_if(KernelContext& ctx) {
  std::vector<Value> results = run_with_captures(ctx, branch(ctx.node(), to_int(ctx.input(0)) != 0), {});
  for (size_t i = 0; i < results.size(); ++i) ctx.set_output(i, std::move(results[i]));
}

}  // namespace

OpList branch_operators() {
  return {
      {.name = "If",
       .outputs = {1, kAnyCount},
       .attributes = "else_branch then_branch",
       .infer = infer_if,
       .run = run_if,
       .expand = expand_if,
       .specialise = specialise_if,
       .takes_containers = true,
       .hands_on = [](const Node&, size_t input) { return input > 0; }},
      {.domain = "planish",
       .name = "Fail",
       .inputs = {0},
       .outputs = {1, kAnyCount},
       .infer = infer_failure,
       .run = run_failure,
       .is_random = true},
  };
}

}  // namespace planish
