// RotaryEmbedding, from the standard and from ONNX Runtime.
#include "ops/families.hpp"
#include "ops/transformer/attend.hpp"

namespace planish {
namespace {

/// The tables are [batch, length, pairs]. `heads` matters only if they are packed in the last axis.
Ids embed(const Node& node, Term x, Term cos, Term sin, int64_t heads) {
  const bool is_packed = x.rank() == 3;
  require(is_packed || x.rank() == 4, "the input must have rank 3 or 4, but its shape is {}", x.shape());
  require(cos.rank() == 3 && sin.rank() == 3,
          "the cosines and sines must have rank 2 with positions, and 3 without");
  require(!is_packed || heads > 0, "an input of rank 3 needs num_heads");
  const Term by_head = is_packed ? x.reshape({0, 0, heads, -1}) : x;
  const int64_t stated = node.attrs.get_int("rotary_embedding_dim", 0);
  require(!by_head.dim(3).is_constant() || stated <= by_head.dim(3).value(),
          "cannot rotate {} of {} features", stated, by_head.dim(3));
  unify(stated != 0 ? stated : by_head.dim(3), cos.dim(2) * 2, "the rotated features and twice the angles");
  const Ints head_axis{is_packed ? 2 : 1};
  const Term y =
      rotate(by_head, cos.unsqueeze(head_axis), sin.unsqueeze(head_axis), node.attrs.get_bool("interleaved"));
  return {is_packed ? y.reshape({0, 0, -1}).id() : y.id()};
}

Ids expand_standard(Builder& builder, const Node& node) {
  const auto terms = input_terms<4>(builder, node);
  const auto at_positions = [&](Term table) { return terms[3] ? table.op("Gather", {terms[3]}) : table; };
  return embed(node, terms[0], at_positions(terms[1]), at_positions(terms[2]),
               node.attrs.get_int("num_heads", 0));
}

Ids expand_microsoft(Builder& builder, const Node& node) {
  auto [x, positions, cos, sin] = input_terms<4>(builder, node);
  // A single position is that of the first token.
  if (positions.rank() < 2) positions = positions.reshape({1, 1}) + count_up(x.size(-2));
  int64_t heads = node.attrs.get_int("num_heads", 0);
  if (heads == 0 && x.rank() == 3 && cos.dim(-1) != 0) heads = floor_div(x.dim(2), cos.dim(-1) * 2).value();
  return embed(node, x, cos.op("Gather", {positions}), sin.op("Gather", {positions}), heads);
}

}  // namespace

OpList rotary_operators() {
  return {
      {.name = "RotaryEmbedding",
       .since = 23,
       .inputs = {3, 4},
       .attributes = "interleaved num_heads rotary_embedding_dim",
       .expand = expand_standard},
      {.domain = kMicrosoftDomain,
       .name = "RotaryEmbedding",
       .inputs = {4},
       .attributes = "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
       .expand = expand_microsoft},
  };
}

}  // namespace planish
