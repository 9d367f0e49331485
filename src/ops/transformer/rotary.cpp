// RotaryEmbedding, from the standard and from ONNX Runtime.
#include <algorithm>

#include "ops/families.hpp"
#include "ops/transformer/rotate.hpp"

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

/// Which of a token's three positions (time, height, width) turns each pair of features.
Ints position_of_each_pair(const Attributes& attrs, int64_t pairs) {
  const Ints& sections = attrs.get_ints("mrope_section");
  const auto fits = [&](int64_t section) { return section >= 0 && section <= pairs; };
  require(sections.size() == 3 && std::ranges::all_of(sections, fits) &&
              sections[0] + sections[1] + sections[2] == pairs,
          "mrope_section must cut {} pairs into three, but is {}", pairs, sections);
  const bool take_turns = attrs.get_bool("mrope_layout");
  Ints chosen;
  for (int64_t i = 0; i < pairs; ++i) {
    if (take_turns) {
      chosen.push_back(i / 3 < sections[i % 3] ? i % 3 : 0);
    } else {
      chosen.push_back(i < sections[0] ? 0 : i < sections[0] + sections[1] ? 1 : 2);
    }
  }
  return chosen;
}

/// Qwen-VL's, with positions of shape [3, batch, length].
Ids expand_multimodal(Builder& builder, const Node& node) {
  const auto terms = input_terms<4>(builder, node);
  const Term x = terms[0], positions = terms[1];
  require(positions.rank() == 3 && !differ(positions.dim(0), 3),
          "position_ids must have the shape [3,batch,length], not {}", positions.shape());
  const Term chosen = x.ints(position_of_each_pair(node.attrs, terms[2].dim(-1).value()));
  const auto at_positions = [&](Term table) {
    const Term all = widened(table.op("Gather", {positions}));
    const Term picked = where(chosen.op("Equal", {chosen.scalar(0)}), all.pick(0, 0),
                              where(chosen.op("Equal", {chosen.scalar(1)}), all.pick(0, 1), all.pick(0, 2)));
    return picked * picked.scalar(node.attrs.get_float("scale", 1));
  };
  return embed(node, x, at_positions(terms[2]), at_positions(terms[3]), node.attrs.get_int("num_heads", 0));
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
      {.domain = kMicrosoftDomain,
       .name = "MRotaryEmbedding",
       .inputs = {4},
       .attributes =
           "interleaved is_packed_batching mrope_layout mrope_section num_heads rotary_embedding_dim scale",
       .expand = expand_multimodal},
  };
}

}  // namespace planish
