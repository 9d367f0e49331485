// Sequences of tensors. One whose items can be listed at build time becomes a SequenceConstruct, which its
// readers see through, so it seldom has to exist.
#include <algorithm>

#include "base/dtype.hpp"
#include "ops/control/body.hpp"
#include "ops/control/facts.hpp"
#include "ops/movement/common.hpp"
#include "ops/support/input_facts.hpp"

namespace planish {
namespace {

// Each insertion lists all the items again, so a long chain of them would take quadratic time to build.
constexpr size_t kMaxListedItems = 256;

/// The items of input 0. Throws `Undetermined` unless they can be listed.
Ids listed_items(const Builder& builder, const Node& node) {
  const Node* const producer = builder.producer(node.input(0));
  const bool is_listed =
      producer != nullptr && (producer->is("SequenceConstruct") || producer->is("SequenceEmpty"));
  if (!is_listed || producer->inputs.size() > kMaxListedItems) throw Undetermined{};
  return producer->inputs;
}

/// Where the position in input i points among `items`; without one, at the last place allowed.
template <class Items>
auto place_in(Items& items, const InferContext& ctx, size_t i, bool may_be_end = false) {
  const int64_t length = std::ssize(items);
  const int64_t last = may_be_end ? length : length - 1;
  const int64_t position = ctx.has_input(i) ? only_element(ctx, i).value() : last;
  require(position >= -length && position <= last, "there is no position {} in a sequence of {}", position,
          length);
  return items.begin() + (position < 0 ? position + length : position);
}

void infer_empty(InferContext& ctx) {
  ctx.output(0) = sequence_of(Fact::tensor(dtype_from_code(ctx.attrs().get_int("dtype", 1))));
}

void infer_construct(InferContext& ctx) {
  Fact shared = sequence_of(ctx.fact(0));
  for (size_t i = 1; i < ctx.input_count(); ++i) shared = join(shared, sequence_of(ctx.fact(i)));
  ctx.output(0) = std::move(shared);
}

void run_construct(KernelContext& ctx) {
  ctx.set_output(0, Value::sequence({ctx.values().begin(), ctx.values().end()}));
}

void infer_insert(InferContext& ctx) {
  require_integers(ctx, {2});
  ctx.output(0) = join(sequence_of(item_of(ctx.fact(0))), sequence_of(ctx.fact(1)));
}

void run_insert(KernelContext& ctx) {
  const std::vector<Value>& before = ctx.values()[0].items();
  std::vector<Value> items;
  items.reserve(before.size() + 1);
  items.assign(before.begin(), before.end());
  items.insert(place_in(items, InputFacts(ctx), 2, true), ctx.input(1));
  ctx.set_output(0, Value::sequence(std::move(items)));
}

Ids expand_insert(Builder& builder, const Node& node) {
  Ids items = listed_items(builder, node);
  items.insert(place_in(items, InputFacts(builder, node), 2, true), node.input(1));
  return {builder.op("SequenceConstruct", items)};
}

void infer_erase(InferContext& ctx) {
  require_integers(ctx, {1});
  ctx.output(0) = sequence_of(item_of(ctx.fact(0)));
}

void run_erase(KernelContext& ctx) {
  std::vector<Value> items = ctx.values()[0].items();
  items.erase(place_in(items, InputFacts(ctx), 1));
  ctx.set_output(0, Value::sequence(std::move(items)));
}

void infer_at(InferContext& ctx) {
  require_integers(ctx, {1});
  ctx.fact(1);
  ctx.output(0) = item_of(ctx.fact(0));
}

void run_at(KernelContext& ctx) {
  ctx.set_output(0, *place_in(ctx.values()[0].items(), InputFacts(ctx), 1));
}

Ids expand_at(Builder& builder, const Node& node) {
  const Ids items = listed_items(builder, node);
  return {*place_in(items, InputFacts(builder, node), 1)};
}

void infer_length(InferContext& ctx) {
  if (ctx.fact(0).kind != Fact::Kind::map_sequence) item_of(ctx.fact(0));
  ctx.output(0) = Fact::tensor(DType::int64, Dims());
}

void run_length(KernelContext& ctx) {
  *ctx.output(0).data<int64_t>() = std::ssize(ctx.values()[0].items());
}

Ids expand_length(Builder& builder, const Node& node) {
  return {builder.add_scalar(static_cast<double>(listed_items(builder, node).size()), DType::int64)};
}

size_t split_axis(const InferContext& ctx) {
  return normalise_axis(ctx.attrs().get_int("axis", 0), ctx.rank(0));
}

bool drops_axis(const Node& node) {
  return node.input(1) == kNoValue && !node.attrs.get_bool("keepdims", true);
}

/// Throws `Undetermined` for more than `most` parts.
Ints part_lengths(const InferContext& ctx, size_t most) {
  const Dim& whole = ctx.shape(0)[split_axis(ctx)];
  if (ctx.has_input(1) && ctx.rank(1) > 0) {
    if (ctx.shape(1, 1)[0].value() > static_cast<int64_t>(most)) throw Undetermined{};
    Ints lengths = ctx.ints(1);
    Dim total = 0;
    for (const int64_t length : lengths) total = total + length;
    require(!differ(total, whole) && std::ranges::none_of(lengths, [](int64_t length) { return length < 0; }),
            "cannot split {} into the lengths {}", whole, lengths);
    return lengths;
  }
  const int64_t chunk = ctx.has_input(1) ? only_element(ctx, 1).value() : 1;
  require(chunk > 0, "the length of a part must be positive, but is {}", chunk);
  const auto count = static_cast<size_t>(whole.value() / chunk);
  if (count > most) throw Undetermined{};
  Ints lengths(count, chunk);
  if (whole.value() % chunk > 0) lengths.push_back(whole.value() % chunk);
  return lengths;
}

void infer_split(InferContext& ctx) {
  require_integers(ctx, {1});
  ctx.output(0) = sequence_of(ctx.fact(0));
  const size_t axis = split_axis(ctx);
  Dims& shape = ctx.output(0).shape.value();
  shape[axis] = ctx.has_input(1) ? Dim() : 1;
  if (drops_axis(ctx.node())) shape.erase(shape.begin() + static_cast<ptrdiff_t>(axis));
}

void run_split(KernelContext& ctx) {
  const InputFacts facts(ctx);
  const Tensor& input = ctx.input(0);
  const size_t axis = split_axis(facts);
  std::vector<Value> items;
  int64_t start = 0;
  for (const int64_t length : part_lengths(facts, INT64_MAX)) {
    items.emplace_back(copy_of_part(input, axis, start,
                                    drops_axis(ctx.node()) ? std::nullopt : std::optional(length),
                                    ctx.environment()));
    start += length;
  }
  ctx.set_output(0, Value::sequence(std::move(items)));
}

Ids expand_split(Builder& builder, const Node& node) {
  const Ints lengths = part_lengths(InputFacts(builder, node), kMaxListedItems);
  if (lengths.empty()) return {};
  const int64_t axis = node.attrs.get_int("axis", 0);
  Ids items =
      builder.op("Split", {node.input(0), builder.add_ints(lengths)}, {{"axis", axis}}, lengths.size());
  for (ValueId& item : items) {
    if (drops_axis(node)) item = builder.op("Squeeze", {item, builder.add_ints({axis})});
  }
  return {builder.op("SequenceConstruct", items)};
}

void infer_concat(InferContext& ctx) {
  const int64_t given_axis = ctx.attrs().get_int("axis");
  ctx.output(0) = item_of(ctx.fact(0));
  Dims shape = ctx.shape(0);
  const bool is_new_axis = ctx.attrs().get_bool("new_axis");
  const size_t axis = normalise_axis(given_axis, shape.size() + (is_new_axis ? 1 : 0));
  if (is_new_axis) shape.emplace(shape.begin() + static_cast<ptrdiff_t>(axis));
  shape[axis] = {};
  ctx.set_shape(0, std::move(shape));
}

void run_concat(KernelContext& ctx) {
  const std::vector<Value>& items = ctx.values()[0].items();
  require(!items.empty(), "the sequence is empty");
  ctx.set_output(0, concatenated(items, ctx.attrs().get_int("axis"), ctx.attrs().get_bool("new_axis"),
                                 ctx.environment()));
}

Ids expand_concat(Builder& builder, const Node& node) {
  Ids items = listed_items(builder, node);
  require(!items.empty(), "the sequence is empty");
  const int64_t axis = node.attrs.get_int("axis");
  for (ValueId& item : items) {
    if (node.attrs.get_bool("new_axis")) item = builder.op("Unsqueeze", {item, builder.add_ints({axis})});
  }
  return {builder.op("Concat", items, {{"axis", axis}})};
}

}  // namespace

OpList sequence_operators() {
  OpList operators{
      {.name = "SequenceEmpty",
       .inputs = {0},
       .attributes = "dtype",
       .infer = infer_empty,
       .run = run_construct},
      {.name = "SequenceConstruct", .inputs = {1, kAnyCount}, .infer = infer_construct, .run = run_construct},
      {.name = "SequenceInsert",
       .inputs = {2, 3},
       .infer = infer_insert,
       .run = run_insert,
       .expand = expand_insert},
      {.name = "SequenceErase", .inputs = {1, 2}, .infer = infer_erase, .run = run_erase},
      {.name = "SequenceAt", .inputs = {2}, .infer = infer_at, .run = run_at, .expand = expand_at},
      {.name = "SequenceLength", .infer = infer_length, .run = run_length, .expand = expand_length},
      {.name = "SplitToSequence",
       .inputs = {1, 2},
       .attributes = "axis keepdims",
       .infer = infer_split,
       .run = run_split,
       .expand = expand_split},
      {.name = "ConcatFromSequence",
       .attributes = "axis new_axis",
       .infer = infer_concat,
       .run = run_concat,
       .expand = expand_concat},
  };
  for (OpDef& def : operators) {
    def.since = 11;
    def.takes_containers = true;
  }
  return operators;
}

}  // namespace planish
