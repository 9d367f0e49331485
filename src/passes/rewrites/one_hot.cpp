// A one-hot vector times a matrix is one of that matrix's rows.
#include <cmath>

#include "passes/analysis/pattern.hpp"
#include "passes/analysis/queries.hpp"
#include "passes/rewrites/rules.hpp"

#include "base/convert.hpp"
#include "base/shape.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

/// Whether the constant is 0, 1, ... `count` - 1 along its last axis, and has no other elements.
bool counts_up(const Tensor& classes, int64_t count) {
  return is_integer(classes.dtype()) && classes.rank() > 0 && classes.dim(-1) == count &&
         to_ints(classes) == axis_range(0, count);
}

/// The rows at these int64 positions. One that is below `lowest`, or past the last row, gives zeros.
ValueId rows_or_zeros(Builder& builder, ValueId table, ValueId positions, int64_t lowest) {
  const auto number = [&](int64_t value) {
    return builder.add_scalar(static_cast<double>(value), DType::int64);
  };
  const int64_t count = builder.shape(table)[0].value();
  const ValueId zeros =
      builder.add_constant(Tensor::zeros(builder.dtype(table), {1, builder.shape(table)[1].value()}));
  // With zeros on both sides, a position need only be clamped.
  const ValueId padded = builder.op(
      "Concat", lowest < 0 ? Ids{zeros, table, table, zeros} : Ids{zeros, table, zeros}, {{"axis", 0}});
  const ValueId clamped = builder.op("Clip", {positions, number(lowest - 1), number(count)});
  return builder.op("Gather", {padded, builder.op("Sub", {clamped, number(lowest - 1)})});
}

}  // namespace

Ids gather_one_hot_rows(Builder& builder, const Node& node) {
  using namespace pattern;
  static const Pattern x = any(), classes = constant(), depth = constant(), values = constant(),
                       table = constant();
  static const Pattern compared = op("Cast", {op("Equal", {x, classes}) | op("Equal", {classes, x})});
  static const Pattern one_hot = op("OneHot", {x, depth, values});
  static const Pattern lookup = op("MatMul", {compared | one_hot, table});
  const Match found = match(builder, node, lookup);
  if (!found || builder.rank(found[table]) != 2 || !is_integer(builder.dtype(found[x]))) return {};
  // An infinite weight makes NaN of every other row's zero.
  const Tensor& weights = *builder.constant(found[table]);
  if (!std::ranges::all_of(to_doubles(weights), [](double weight) { return std::isfinite(weight); }))
    return {};

  const int64_t count = weights.dim(0);
  const ValueId positions = cast_to(builder, found[x], DType::int64);
  if (found.has(one_hot)) {
    const size_t rank = builder.rank(found[one_hot]);
    const bool is_plain = normalise_axis(found.node(one_hot)->attrs.get_int("axis", -1), rank) == rank - 1 &&
                          to_doubles(*builder.constant(found[values])) == std::vector<double>{0, 1};
    return is_plain ? Ids{rows_or_zeros(builder, found[table], positions, -count)} : Ids();
  }
  const size_t rank = builder.rank(found[x]);
  if (rank == 0 || rank != builder.rank(found[compared]) || builder.shape(found[x]).back() != 1 ||
      !counts_up(*builder.constant(found[classes]), count))
    return {};
  return {
      rows_or_zeros(builder, found[table], builder.op("Squeeze", {positions, builder.add_ints({-1})}), 0)};
}

}  // namespace planish
