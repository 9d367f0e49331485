#include "passes/analysis/mask_structure.hpp"

#include <map>

#include "base/convert.hpp"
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
  expect(node != nullptr && node->is("Expand"));
  const std::optional<Dims>& target = builder.fact(node->inputs[1]).elements;
  expect(target && std::ssize(*target) >= -axis_from_end &&
         target->end()[axis_from_end] == x.dim(axis_from_end));
  return Term(builder, node->inputs[1]).pick(0, axis_from_end);
}

class MaskReader {
 public:
  MaskReader(Builder& builder, bool is_inverted) : builder_(builder), is_inverted_(is_inverted) {}

  /// Each part but `hidden` has the rank of `x`.
  MaskStructure read(Term x) {
    if (is_same_for_queries(x)) return {.visible = x};
    if (const auto known = known_.find(x.id()); known != known_.end()) return known->second;
    const Node* const node = builder_.producer(x.id());
    expect(node != nullptr && ++visits_ <= kMaxMaskNodes);
    MaskStructure found = made_by(*node, x);
    for (Term* part : {&found.visible, &found.range.first, &found.range.end})
      *part = with_rank(*part, x.rank());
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
    if (node.is("Slice")) return first_keys(node, result);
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
      return {.visible = truth(true)};

    const bool is_upper_bound = is_same_for_queries(low);
    const Term keys = is_upper_bound ? low : high, limits = is_upper_bound ? high : low;
    expect(keys.rank() > 0 && product(keys.shape()) == keys.dim(-1) && is_same_for_keys(limits));
    const Term start = start_of_count(keys);
    expect(static_cast<bool>(start));
    const Term bound = limits - (is_upper_bound == is_strict ? start : start - start.scalar(1));
    return {.range = is_upper_bound == is_inverted_ ? KeyRange{.first = bound} : KeyRange{.end = bound},
            .visible = truth(!is_inverted_).op("Expand", {keys.size(-1)}),
            .hidden = truth(is_inverted_)};
  }

  MaskStructure elementwise(const Node& node) {
    std::vector<MaskStructure> operands;
    Ids visible;
    for (const ValueId id : node.inputs) {
      operands.push_back(id != kNoValue ? read({builder_, id}) : MaskStructure());
      visible.push_back(operands.back().visible.id());
    }
    MaskStructure result{.visible = {builder_, builder_.copy(node, visible).front()}};
    const auto bounded =
        std::ranges::find_if(operands, [](const auto& x) { return static_cast<bool>(x.range); });
    if (bounded == operands.end()) return result;

    // One operand of these decides the result, so a key is hidden where any operand hides it.
    const bool is_decided =
        is_any_of(node, {"And", "Or"}) && std::ranges::all_of(operands, [&](const auto& x) {
          return !x.range || is_number(x.hidden, node.is("Or") ? 1 : 0);
        });
    Ids hidden;
    for (const MaskStructure& operand : operands) {
      hidden.push_back((operand.range ? operand.hidden : operand.visible).id());
      expect(!operand.range || operand.visible.dim(-1) == result.visible.dim(-1));
      if (is_decided) {
        result.range = result.range & operand.range;
      } else if (operand.range) {
        expect(operand.range.first.id() == bounded->range.first.id() &&
               operand.range.end.id() == bounded->range.end.id());
      }
    }
    if (!is_decided) result.range = bounded->range;
    result.hidden = is_decided ? bounded->hidden : Term(builder_, builder_.copy(node, hidden).front());
    expect(is_number(result.hidden));
    return result;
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

  /// `mask[..., :count]`.
  MaskStructure first_keys(const Node& node, Term result) {
    const auto [x, start, end, axis, step] = input_terms<5>(builder_, node);
    expect(is_number(start, 0) && (!step || is_number(step, 1)) && axis &&
           (is_number(axis, -1) || is_number(axis, static_cast<double>(result.rank() - 1))));
    MaskStructure found = read(x);
    expect(found.visible.dim(-1) == x.dim(-1));
    found.visible = found.visible.op("Slice", {start, end, axis});
    return found;
  }

  Term truth(bool value) const { return {builder_, builder_.add_scalar(value ? 1 : 0, DType::boolean)}; }

  Builder& builder_;
  bool is_inverted_;
  std::map<ValueId, MaskStructure> known_;
  size_t visits_ = 0;
};

}  // namespace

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
