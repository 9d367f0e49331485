// Comparisons, logic, bitwise operators and selection.
#include <algorithm>
#include <functional>

#include "ops/families.hpp"
#include "ops/math/binary.hpp"
#include "ops/support/choice.hpp"

namespace planish {
namespace {

// Each of these is 1 or 0 where that is provable, and otherwise unknown.
Dim is_less(const Dim& a, const Dim& b) {
  if ((b - a - 1).is_non_negative()) return 1;
  return (a - b).is_non_negative() ? 0 : Dim();
}
Dim is_greater(const Dim& a, const Dim& b) {
  return is_less(b, a);
}
Dim is_at_most(const Dim& a, const Dim& b) {
  return 1 - is_less(b, a);
}
Dim is_at_least(const Dim& a, const Dim& b) {
  return 1 - is_less(a, b);
}
Dim is_equal(const Dim& a, const Dim& b) {
  return is_at_least(a, b) * is_at_most(a, b);
}

template <Dim (*kSymbolic)(const Dim&, const Dim&), Takes kTakes = Takes::numbers>
void infer_comparison(InferContext& ctx) {
  ctx.set_dtype(0, DType::boolean);
  infer_binary<kTakes>(ctx);
  map_symbolic(ctx, [](std::span<const Dim> x) { return kSymbolic(x[0], x[1]); });
}

template <class Relation>
void run_comparison(KernelContext& ctx) {
  map_pairs(ctx, Relation{});
}

void run_equal(KernelContext& ctx) {
  if (ctx.input(0).dtype() != DType::string) return run_comparison<std::equal_to<>>(ctx);
  const auto* a = ctx.input(0).data<std::string>();
  const auto* b = ctx.input(1).data<std::string>();
  bool* results = ctx.output(0).data<bool>();
  for_each_run(ctx.output(0).shape(), std::array{&ctx.input(0), &ctx.input(1)}, [&](const Run& s) {
    for (int64_t i = 0; i < s.length; ++i) {
      results[s.position + i] = a[s.starts[0] + i * s.steps[0]] == b[s.starts[1] + i * s.steps[1]];
    }
  });
}

template <class Operation>
void run_bitwise(KernelContext& ctx) {
  map_elements<int64_t>(ctx.output(0), Operation{}, ctx.input(0), ctx.input(1));
}

void infer_bit_shift(InferContext& ctx) {
  choice_of("direction", ctx.attrs().get_string("direction"), {"LEFT", "RIGHT"});
  infer_binary<Takes::integers>(ctx);
}

// Narrower types need no limit of their own: bits beyond their width are dropped on the way out.
void run_bit_shift(KernelContext& ctx) {
  const bool leftwards = ctx.attrs().get_string("direction") == "LEFT";
  const bool is_signed = is_signed_integer(ctx.input(0).dtype());
  const auto shift = [=](uint64_t bits, uint64_t distance) -> uint64_t {
    if (!leftwards && is_signed) return static_cast<int64_t>(bits) >> std::min<uint64_t>(distance, 63);
    if (distance > 63) return 0;
    return leftwards ? bits << distance : bits >> distance;
  };
  map_elements<uint64_t>(ctx.output(0), shift, ctx.input(0), ctx.input(1));
}

void infer_where(InferContext& ctx) {
  require_type(ctx, 0, Takes::booleans);
  ctx.require_same_dtype({1, 2});
  ctx.set_dtype(0, ctx.dtype(1));
  ctx.set_shape(0, broadcast(broadcast(ctx.shape(0), ctx.shape(1)), ctx.shape(2)));
  map_symbolic(ctx, [](std::span<const Dim> x) {
    if (x[0] == 1 || x[1] == x[2]) return x[1];
    return x[0] == 0 ? x[2] : Dim();
  });
}

template <class Element>
void select(KernelContext& ctx) {
  const bool* condition = ctx.input(0).data<bool>();
  const auto* when_true = static_cast<const Element*>(ctx.input(1).raw());
  const auto* when_false = static_cast<const Element*>(ctx.input(2).raw());
  auto* results = static_cast<Element*>(ctx.output(0).raw());
  const std::array operands{&ctx.input(0), &ctx.input(1), &ctx.input(2)};
  for_each_run(ctx.output(0).shape(), operands, [&](const Run& s) {
    for (int64_t i = 0; i < s.length; ++i) {
      const auto at = [&](size_t operand) { return s.starts[operand] + i * s.steps[operand]; };
      results[s.position + i] = condition[at(0)] ? when_true[at(1)] : when_false[at(2)];
    }
  });
}

void run_where(KernelContext& ctx) {
  const DType dtype = ctx.input(1).dtype();
  if (dtype == DType::string) return select<std::string>(ctx);
  switch (element_size(dtype)) {
    case 1:
      return select<std::array<std::byte, 1>>(ctx);
    case 2:
      return select<std::array<std::byte, 2>>(ctx);
    case 4:
      return select<std::array<std::byte, 4>>(ctx);
    case 8:
      return select<std::array<std::byte, 8>>(ctx);
    default:
      return select<std::array<std::byte, 16>>(ctx);
  }
}

OpDef binary(std::string_view name, int64_t since, void (*infer)(InferContext&),
             void (*run)(KernelContext&)) {
  return {
      .name = name, .since = since, .inputs = {2}, .infer = infer, .run = run, .traits = trait::elementwise};
}

}  // namespace

OpList logic_operators() {
  OpList operators{
      binary("Equal", 7, infer_comparison<is_equal, Takes::anything_comparable>, run_equal),
      binary("Less", 7, infer_comparison<is_less>, run_comparison<std::less<>>),
      binary("Greater", 7, infer_comparison<is_greater>, run_comparison<std::greater<>>),
      binary("LessOrEqual", 12, infer_comparison<is_at_most>, run_comparison<std::less_equal<>>),
      binary("GreaterOrEqual", 12, infer_comparison<is_at_least>, run_comparison<std::greater_equal<>>),
      binary("And", 7, infer_binary<Takes::booleans>, run_bitwise<std::bit_and<>>),
      binary("Or", 7, infer_binary<Takes::booleans>, run_bitwise<std::bit_or<>>),
      binary("Xor", 7, infer_binary<Takes::booleans>, run_bitwise<std::bit_xor<>>),
      binary("BitwiseAnd", 18, infer_binary<Takes::integers>, run_bitwise<std::bit_and<>>),
      binary("BitwiseOr", 18, infer_binary<Takes::integers>, run_bitwise<std::bit_or<>>),
      binary("BitwiseXor", 18, infer_binary<Takes::integers>, run_bitwise<std::bit_xor<>>),
      {.name = "BitShift",
       .since = 11,
       .inputs = {2},
       .attributes = "direction",
       .infer = infer_bit_shift,
       .run = run_bit_shift,
       .traits = trait::elementwise},
      {.name = "Where",
       .since = 9,
       .inputs = {3},
       .infer = infer_where,
       .run = run_where,
       .traits = trait::elementwise},
  };
  for (const char* name : {"Equal", "Less", "Greater", "And", "Or", "Xor"}) {
    operators.push_back(form_with_broadcast_axis(name));
  }
  return operators;
}

}  // namespace planish
