#include "passes/analysis/mask_structure.hpp"

#include <cmath>
#include <map>

#include "base/convert.hpp"
#include "ops/support/spelling.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

// Real masks take about a dozen nodes.
constexpr size_t kMaxMaskNodes = 64;

void expect(bool holds) {
  if (!holds) throw Undetermined{};
}

bool is_same_for_queries(Term x) {
  return x.rank() < 2 || x.dim(-2) == 1;
}

bool is_same_for_keys(Term x) {
  return x.rank() == 0 || x.dim(-1) == 1;
}

bool is_number(Term x) {
  return x.builder().constant(x.id()) != nullptr && product(x.shape()) == 1;
}

bool is_number(Term x, double value) {
  return is_number(x) && to_double(*x.builder().constant(x.id())) == value;
}

Term with_rank(Term x, size_t rank) {
  while (x && x.rank() < rank) x = x.unsqueeze({0});
  return x;
}

/// The first of the elements, if they count up in ones. Otherwise it is left out.
Term start_of_count(Term x) {
  Builder& builder = x.builder();
  const Node* node = builder.producer(x.id());
  while (node != nullptr && node->def->is_view) node = builder.producer(node->inputs[0]);
  if (node == nullptr || x.dtype() != DType::int64) return {};
  const auto [a, b, step] = input_terms<3>(builder, *node);
  if (node->is("Range")) return is_number(step, 1) ? a.reshape({}) : Term();
  const Node* const range = node->is("Add") && product(b.shape()) == 1 ? builder.producer(a.id()) : nullptr;
  if (range == nullptr || !range->is("Range") || !is_number({builder, range->inputs[2]}, 1)) return {};
  return Term(builder, range->inputs[0]).reshape({}) + b.reshape({});
}

/// Asking an expanded tensor for its size would keep it in the graph, so this takes the size that it was
/// given.
Term size_of(Term x, int64_t axis_from_end) {
  Builder& builder = x.builder();
  const Node* const node = builder.producer(x.id());
  expect(node != nullptr && is_any_of(*node, {"Expand", "ConstantOfShape"}));
  const std::optional<Dims>& target = builder.fact(node->inputs.back()).elements;
  expect(target && std::ssize(*target) >= -axis_from_end &&
         target->end()[axis_from_end] == x.dim(axis_from_end));
  return Term(builder, node->inputs.back()).pick(0, axis_from_end);
}

/// The range of a mask of this many columns, in a form that still holds if there is one column and it is
/// broadcast.
KeyRange open_ended(KeyRange range, Term columns) {
  constexpr double kPastAnyKey = 0x1p48;
  for (Term* bound : {&range.first, &range.end}) {
    if (*bound) *bound = where(*bound < columns, *bound, columns.scalar(kPastAnyKey));
  }
  return range;
}

/// A product of such masks is zero up to the later of their keys.
bool is_zero_up_to_a_key(const MaskStructure& x) {
  return x.range.end && !x.range.first && x.uniform && is_number(x.uniform, 0) && is_number(x.hidden) &&
         std::isfinite(to_double(*x.hidden.builder().constant(x.hidden.id())));
}

double upper_bound_within(Term x, int depth) {
  Builder& builder = x.builder();
  if (is_number(x)) {
    const double value = to_double(*builder.constant(x.id()));
    return std::isnan(value) ? HUGE_VAL : value;
  }
  const Node* const node = builder.producer(x.id());
  if (node == nullptr || depth == 0) return HUGE_VAL;
  const auto of = [&](size_t input) { return upper_bound_within({builder, node->inputs[input]}, depth - 1); };
  if (node->def->is_view || is_any_of(*node, {"Expand", "Slice"})) return of(0);
  if (node->is("Add")) {
    const double a = of(0), b = of(1);
    return std::max(a, b) == HUGE_VAL ? HUGE_VAL : a + b;
  }
  if (!node->is("Where")) return HUGE_VAL;
  // In `Where(x != 0, a, x)`, all that is taken of x is zero.
  const Node* const test = builder.producer(node->inputs[0]);
  const bool tests_itself = test != nullptr && test->is("Cast") && test->inputs[0] == node->inputs[2];
  return std::max(of(1), tests_itself ? 0 : of(2));
}

class MaskReader {
 public:
  MaskReader(Builder& builder, bool is_inverted) : builder_(builder), is_inverted_(is_inverted) {}

  /// Each part but `hidden` has the rank of `x`.
  MaskStructure read(Term x) {
    if (is_same_for_queries(x)) return {.visible = x, .uniform = is_number(x) ? x : Term()};
    if (const auto known = known_.find(x.id()); known != known_.end()) return known->second;
    const Node* const node = builder_.producer(x.id());
    expect(node != nullptr && ++visits_ <= kMaxMaskNodes);
    MaskStructure found = made_by(*node, x);
    for (Term* part : {&found.visible, &found.range.first, &found.range.end})
      *part = with_rank(*part, x.rank());
    if (found.hidden && !is_number(found.hidden))
      found.hidden = found.hidden.op("Expand", {found.visible.op("Shape")});
    expect(found.visible.rank() == x.rank() && (!found.range || found.visible.dim(-1) == x.dim(-1)));
    return known_[x.id()] = found;
  }

 private:
  MaskStructure made_by(const Node& node, Term result) {
    const Term first(builder_, node.input(0));
    if (is_any_of(node, {"Less", "LessOrEqual", "Greater", "GreaterOrEqual"})) return comparison(node);
    if (node.def->has(trait::elementwise) && !node.def->is_random && node.outputs.size() == 1)
      return elementwise(node);
    if (node.is("Trilu")) return triangle(node);
    if (node.is("ConstantOfShape"))
      return read({builder_, builder_.copy(node, {builder_.add_ints({})}).front()});
    if (node.is("Concat")) return after_visible_keys(node);
    if (node.is("Slice")) return first_keys(node, result);
    if (node.is("Reshape") && first.rank() > 2 && first.rank() == result.rank())
      return with_batch_of(node, result);
    if (node.def->is_view) {
      expect(first.rank() >= 2 && product(first.shape(), 0, first.rank() - 2) == 1 &&
             first.dim(-2) == result.dim(-2) && first.dim(-1) == result.dim(-1));
    }
    expect(node.def->is_view || node.is("Expand"));
    return read(first);
  }

  MaskStructure comparison(const Node& node) const {
    auto [low, high] = input_terms<2>(builder_, node);
    if (node.op.starts_with("Greater")) std::swap(low, high);
    const bool is_strict = !node.op.ends_with("Equal");
    // The transformers package spells "every query" as "every query at a position of 0 or more".
    if (const Term start = start_of_count(high);
        start && is_number(start, 0) && is_number(low, 0) && !is_strict)
      return {.visible = truth(true), .uniform = truth(true)};

    const bool is_upper_bound = is_same_for_queries(low);
    const Term keys = is_upper_bound ? low : high, limits = is_upper_bound ? high : low;
    expect(keys.rank() > 0 && product(keys.shape()) == keys.dim(-1) && is_same_for_keys(limits));
    const Term start = start_of_count(keys);
    expect(static_cast<bool>(start));
    const Term bound = limits - (is_upper_bound == is_strict ? start : start - start.scalar(1));
    return {.range = is_upper_bound == is_inverted_ ? KeyRange{.first = bound} : KeyRange{.end = bound},
            .visible = truth(!is_inverted_).op("Expand", {keys.size(-1)}),
            .hidden = truth(is_inverted_),
            .uniform = truth(!is_inverted_)};
  }

  MaskStructure elementwise(const Node& node) {
    std::vector<MaskStructure> operands;
    for (const ValueId id : node.inputs)
      operands.push_back(id != kNoValue ? read({builder_, id}) : MaskStructure());
    const auto apply_to = [&](auto part_of) {
      Ids inputs;
      for (const MaskStructure& operand : operands) inputs.push_back(std::invoke(part_of, operand).id());
      return Term(builder_, builder_.copy(node, inputs).front());
    };
    MaskStructure result{.visible = apply_to(&MaskStructure::visible)};
    if (std::ranges::all_of(operands, [](const MaskStructure& x) { return x.uniform || !x.visible; }))
      result.uniform = apply_to(&MaskStructure::uniform);
    const auto has_range = [](const MaskStructure& x) { return static_cast<bool>(x.range); };
    const auto bounded = std::ranges::find_if(operands, has_range);
    if (bounded == operands.end()) return result;
    // Only these would tell 0 from -0, which a product of masks does not keep apart.
    expect(!is_any_of(node, {"Div", "Reciprocal", "Pow"}));
    for (MaskStructure& operand : operands) {
      if (operand.range && operand.visible.dim(-1) != result.visible.dim(-1))
        operand.range = open_ended(operand.range, operand.visible.size(-1));
    }

    // One operand of these decides the result, so a key is hidden where any operand hides it.
    const auto decides = [&](const MaskStructure& x) {
      return !x.range || is_number(x.hidden, node.is("Or") ? 1 : 0);
    };
    if (is_any_of(node, {"And", "Or"}) && std::ranges::all_of(operands, decides)) {
      for (const MaskStructure& operand : operands) result.range = result.range & operand.range;
      result.hidden = bounded->hidden;
      return result;
    }
    result.range = bounded->range;
    result.hidden = apply_to([](const MaskStructure& x) {
      return x.range ? x.hidden : x.uniform ? x.uniform : x.visible;
    });
    if (node.is("Mul") && std::ranges::all_of(operands, is_zero_up_to_a_key)) {
      result.range.end = operands[0].range.end.op("Max", {operands[1].range.end});
      return result;
    }
    for (const MaskStructure& operand : operands) {
      expect(!operand.range || (operand.range.first.id() == result.range.first.id() &&
                                operand.range.end.id() == result.range.end.id()));
    }
    return result;
  }

  /// Older exports put a block of zeros, for the keys in the cache, before a triangle.
  MaskStructure after_visible_keys(const Node& node) {
    const auto [old, fresh] = input_terms<2>(builder_, node);
    expect(node.inputs.size() == 2 && old.rank() == 2 && normalise_axis(node.attrs.get_int("axis"), 2) == 1);
    const MaskStructure before = read(old);
    MaskStructure found = read(fresh);
    expect(!before.range && found.range && !found.range.first && is_number(found.hidden));
    const Term count = size_of(old, -1);
    found.range.end = found.range.end.op("Max", {count.scalar(0)}) + count;
    found.visible = concat({before.visible.op("Expand", {count.unsqueeze({0})}), found.visible}, 1);
    found.uniform = {};
    return found;
  }

  /// Trilu is a comparison of positions too.
  MaskStructure triangle(const Node& node) {
    const auto [x, diagonal] = input_terms<2>(builder_, node);
    const Term keys = count_up(size_of(x, -1)),
               queries = plus(count_up(size_of(x, -2)), diagonal).unsqueeze({1});
    const Term is_kept =
        keys.op(node.attrs.get_bool("upper", true) ? "GreaterOrEqual" : "LessOrEqual", {queries});
    return read(x.dtype() == DType::boolean ? both(is_kept, x) : where(is_kept, x, x.scalar(0)));
  }

  /// A Reshape that only insists on a size of the batch, which broadcasting has left unproved.
  MaskStructure with_batch_of(const Node& reshape, Term result) {
    const auto [x, target] = input_terms<2>(builder_, reshape);
    expect(builder_.fact(target.id()).elements == result.shape() &&
           std::equal(x.shape().begin() + 1, x.shape().end(), result.shape().begin() + 1));
    MaskStructure found = read(x);
    for (const Term& bound : {found.range.first, found.range.end}) expect(!bound || bound.dim(0) == 1);
    const Term sizes = concat({target.slice(0, x.ints({0}), x.ints({-2})), x.ints({1}),
                               target.slice(0, x.ints({-1}), x.ints({INT64_MAX}))});
    for (Term* part : {&found.visible, &found.hidden}) {
      if (*part && !is_number(*part)) *part = part->op("Expand", {sizes}).op("Reshape", {sizes});
    }
    return found;
  }

  /// `mask[..., :count]`.
  MaskStructure first_keys(const Node& node, Term result) {
    const auto [x, start, end, axis, step] = input_terms<5>(builder_, node);
    expect(is_number(start, 0) && (!step || is_number(step, 1)) && axis &&
           (is_number(axis, -1) || is_number(axis, static_cast<double>(result.rank() - 1))));
    MaskStructure found = read(x);
    expect(found.visible.dim(-1) == x.dim(-1));
    found.visible = found.visible.op("Slice", {start, end, axis});
    if (found.hidden && !is_number(found.hidden)) found.hidden = found.hidden.op("Slice", {start, end, axis});
    return found;
  }

  Term truth(bool value) const { return {builder_, builder_.add_scalar(value ? 1 : 0, DType::boolean)}; }

  Builder& builder_;
  bool is_inverted_;
  std::map<ValueId, MaskStructure> known_;
  size_t visits_ = 0;
};

}  // namespace

double upper_bound_of(Term part) {
  constexpr int kMaxDepth = 10;
  return upper_bound_within(part, kMaxDepth);
}

bool counts_from_zero(Term x) {
  if (const Tensor* const fixed = x.builder().constant(x.id()))
    return x.dtype() == DType::int64 && to_ints(*fixed) == axis_range(0, fixed->size());
  const Term start = start_of_count(x);
  return start && is_number(start, 0);
}

MaskStructure structure_of(Term mask, const Dims& scores, bool is_inverted) {
  const MaskStructure found = MaskReader(mask.builder(), is_inverted).read(mask);
  Dims covered = scores;
  for (const Term& part : {found.visible, found.range.first, found.range.end}) {
    if (part) covered = broadcast(covered, part.shape());
  }
  expect(covered == broadcast(scores, mask.shape()));
  return found;
}

}  // namespace planish
