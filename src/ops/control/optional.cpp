// Optionals. At run time one is simply its content, or none.
#include "ops/control/facts.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

bool is_sure_to_exist(const Fact& fact) {
  return !fact.optional && fact.kind != Fact::Kind::unknown;
}

void infer_optional(InferContext& ctx) {
  Fact fact = ctx.has_input(0) ? without_contents(ctx.fact(0)) : ctx.attrs().get_type("type");
  if (!ctx.has_input(0)) fact.shape.reset();  // Declared shapes are only hints.
  fact.optional = true;
  ctx.output(0) = std::move(fact);
}

void run_optional(KernelContext& ctx) {
  ctx.set_output(0, ctx.has_input(0) ? ctx.values()[0] : Value());
}

void infer_has_element(InferContext& ctx) {
  ctx.output(0) = Fact::tensor(DType::boolean, Dims());
}

void run_has_element(KernelContext& ctx) {
  *ctx.output(0).data<bool>() = ctx.has_input(0);
}

/// What the node's input was made from, if it was made optional in this graph.
ValueId content_of(const Builder& builder, const Node& node) {
  const Node* const producer = builder.producer(node.input(0));
  return producer != nullptr && producer->is("Optional") ? producer->input(0) : node.input(0);
}

Ids expand_has_element(Builder& builder, const Node& node) {
  const ValueId content = content_of(builder, node);
  if (content != kNoValue && !is_sure_to_exist(builder.fact(content))) return {};
  return {builder.add_scalar(content != kNoValue ? 1 : 0, DType::boolean)};
}

void infer_get_element(InferContext& ctx) {
  ctx.output(0) = without_contents(ctx.fact(0));
  ctx.output(0).optional = false;
}

void run_get_element(KernelContext& ctx) {
  require(ctx.has_input(0), "the optional is empty");
  ctx.set_output(0, ctx.values()[0]);
}

Ids expand_get_element(Builder& builder, const Node& node) {
  const ValueId content = content_of(builder, node);
  return content != kNoValue && is_sure_to_exist(builder.fact(content)) ? Ids{content} : Ids{};
}

}  // namespace

OpList optional_operators() {
  return {
      {.name = "Optional",
       .since = 15,
       .inputs = {0, 1},
       .attributes = "type",
       .infer = infer_optional,
       .run = run_optional,
       .takes_containers = true},
      {.name = "OptionalHasElement",
       .since = 15,
       .inputs = {0, 1},
       .infer = infer_has_element,
       .run = run_has_element,
       .expand = expand_has_element,
       .takes_containers = true},
      {.name = "OptionalGetElement",
       .since = 15,
       .infer = infer_get_element,
       .run = run_get_element,
       .expand = expand_get_element,
       .takes_containers = true},
  };
}

}  // namespace planish
