// Biases of attention that depend on how far a key is from its query.
#include <algorithm>
#include <cmath>

#include "ops/contrib/microsoft.hpp"
#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"

namespace planish {
namespace {

/// T5's bucket for each distance up to the last. Half of the buckets hold one distance each, and the others
/// grow geometrically. It is in float32, like T5 itself, since a distance may fall right on a boundary.
Ints buckets_by_distance(int64_t buckets, int64_t max_distance) {
  constexpr int64_t kMaxDistance = 1 << 20;
  const int64_t exact = buckets / 2;
  require(exact > 0 && max_distance > exact && max_distance <= kMaxDistance,
          "cannot spread distances up to {} over {} buckets", max_distance, buckets);
  const auto range =
      static_cast<float>(std::log(static_cast<double>(max_distance) / static_cast<double>(exact)));
  Ints table;
  for (int64_t distance = 0; distance < exact; ++distance) table.push_back(distance);
  for (int64_t distance = exact; distance <= max_distance; ++distance) {
    const float fraction = std::log(static_cast<float>(distance) / static_cast<float>(exact)) / range;
    table.push_back(
        std::min(buckets - 1, exact + static_cast<int64_t>(fraction * static_cast<float>(buckets - exact))));
  }
  return table;
}

Ids expand_relative_position_bias(Builder& builder, const Node& node) {
  const auto [table, queries, keys] = input_terms<3>(builder, node);
  require(table.rank() == 2, "bias_table must be a matrix, but its shape is {}", table.shape());
  const bool is_bidirectional = node.attrs.get_bool("is_bidirectional");
  const int64_t count = table.dim(0).value(), each_way = is_bidirectional ? count / 2 : count;
  const int64_t reach = node.attrs.get_int("max_distance");
  const Ints buckets = buckets_by_distance(each_way, reach);
  // For keys from `reach` before the query to `reach` after it.
  Ints by_offset(buckets.rbegin(), buckets.rend());
  for (int64_t distance = 1; distance <= reach; ++distance)
    by_offset.push_back(is_bidirectional ? each_way + buckets[distance] : 0);

  const Term offsets = count_up(keys) - count_up(queries).unsqueeze({1}) + keys.ints({reach});
  // The table's shape is [buckets, heads], but its data lie head by head.
  const Term biases = table.reshape({-1, count}).op("Gather", {table.ints(by_offset)}, {{"axis", 1}});
  const Term places = offsets.op("Clip", {keys.scalar(0), keys.ints({2 * reach}).reshape({})});
  return ids_of({biases.op("Gather", {places}, {{"axis", 1}}).unsqueeze({0})});
}

/// WavLM's: two gates that each query computes scale its row of the bias.
Ids expand_gated_relative_position_bias(Builder& builder, const Node& node) {
  const auto [query, query_bias, position_bias, weights, bias, gain, offsets] = input_terms<7>(builder, node);
  const Term padded = offsets ? query.op("com.microsoft::RestorePadding", {offsets}) : query;
  const Term heads = split_heads(widened(padded) + widened(query_bias), node.attrs.get_int("num_heads"));
  const Term projected = heads.op("MatMul", {widened(weights)}) + widened(bias);
  const Term gates = projected.reshape({0, 0, 0, 2, -1}).op("ReduceSum", {heads.ints({4})}).op("Sigmoid");
  const Term factors =
      gates.pick(3, 0) * (gates.pick(3, 1) * widened(gain) - gates.scalar(1)) + gates.scalar(2);
  return ids_of({(factors * widened(position_bias)).cast(query.dtype())});
}

}  // namespace

OpList position_bias_operators() {
  return {
      microsoft_composite("RelativePositionBias", {3}, expand_relative_position_bias,
                          "is_bidirectional max_distance"),
      microsoft_composite("GatedRelativePositionBias", {6, 7}, expand_gated_relative_position_bias,
                          "num_heads"),
  };
}

}  // namespace planish
