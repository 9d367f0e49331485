// Einsum, spelled as transposes, sums and MatMuls. Operands are combined from left to right.
#include <algorithm>

#include "ops/families.hpp"
#include "ops/support/spelling.hpp"

namespace planish {
namespace {

/// One character for each axis. Those that an ellipsis stands for are '0', '1' and so on.
using Labels = std::string;

bool has(const Labels& labels, char label) {
  return labels.find(label) != Labels::npos;
}

Labels common(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return !has(others, label); });
  return labels;
}

Labels without(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return has(others, label); });
  return labels;
}

struct Equation {
  std::vector<Labels> inputs;
  Labels output;
};

constexpr std::string_view kEllipsis = "...";

/// Where there is an ellipsis, puts in its place the last `count` of `broadcast`.
Labels spelled_out(std::string term, const Labels& broadcast, size_t count) {
  const size_t at = term.find(kEllipsis);
  if (at != Labels::npos) term.erase(at, kEllipsis.size());
  for (const char c : term) {
    require((c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'), "the equation has a stray '{}'", c);
  }
  return at == Labels::npos ? term : term.insert(at, broadcast.substr(broadcast.size() - count));
}

Equation parse_equation(const Builder& builder, const Node& node) {
  std::string written(node.attrs.get_string("equation"));
  std::erase(written, ' ');
  const size_t arrow = written.find("->");
  Equation equation{.inputs = {""}};
  for (const char c : written.substr(0, arrow)) {
    if (c == ',') {
      equation.inputs.emplace_back();
    } else {
      equation.inputs.back() += c;
    }
  }
  require(equation.inputs.size() == node.inputs.size(), "the equation has {} operands, but the node has {}",
          equation.inputs.size(), node.inputs.size());

  std::vector<size_t> hidden(node.inputs.size());
  for (size_t i = 0; i < hidden.size(); ++i) {
    const std::string& term = equation.inputs[i];
    const bool is_open = term.find(kEllipsis) != Labels::npos;
    const size_t named = term.size() - (is_open ? kEllipsis.size() : 0);
    const size_t rank = is_open || builder.fact(node.inputs[i]).shape ? builder.rank(node.inputs[i]) : named;
    require(rank <= kMaxRank && (is_open ? rank >= named : rank == named),
            "'{}' does not fit operand {}, of rank {}", term, i, rank);
    hidden[i] = rank - named;
  }
  Labels broadcast;
  while (broadcast.size() < std::ranges::max(hidden)) broadcast += static_cast<char>('0' + broadcast.size());
  Labels all;
  for (size_t i = 0; i < hidden.size(); ++i) {
    all += equation.inputs[i] = spelled_out(equation.inputs[i], broadcast, hidden[i]);
  }

  if (arrow == Labels::npos) {
    equation.output = broadcast;
    for (char label = 'A'; label <= 'z'; ++label) {
      if (std::ranges::count(all, label) == 1) equation.output += label;
    }
  } else {
    equation.output = spelled_out(written.substr(arrow + 2), broadcast, broadcast.size());
  }
  for (const char label : equation.output) {
    require(has(all, label), "the output's '{}' is in no operand", label);
    require(std::ranges::count(equation.output, label) == 1, "the output repeats '{}'", label);
  }
  return equation;
}

/// A value whose axes go by their labels.
struct Subscripts {
  Builder* builder;
  ValueId value;
  Labels labels;

  Dim size(char label) const {
    const std::optional<Dims>& shape = builder->fact(value).shape;
    return shape ? (*shape)[labels.find(label)] : Dim();
  }

  /// The product of these axes' sizes, as a vector of one int64.
  ValueId count(const Labels& group) const {
    ValueId total = builder->add_ints({1});
    for (const char label : group) {
      const size_t axis = labels.find(label);
      total =
          builder->op("Mul", {total, builder->op("Shape", {value}, {{"start", axis}, {"end", axis + 1}})});
    }
    return total;
  }

  /// One count for each axis.
  Ids counts(const Labels& group) const {
    Ids each;
    for (const char label : group) each.push_back(count({label}));
    return each;
  }

  Subscripts arranged(const Labels& order) const {
    if (order == labels) return *this;
    Ints permutation;
    Labels unused = labels;
    for (const char label : order) {
      permutation.push_back(static_cast<int64_t>(unused.find(label)));
      unused[permutation.back()] = ' ';
    }
    return {builder, builder->op("Transpose", {value}, {{"perm", permutation}}), order};
  }

  Subscripts summed_over(const Labels& dropped) const {
    if (dropped.empty()) return *this;
    Ints axes;
    for (const char label : dropped) axes.push_back(static_cast<int64_t>(labels.find(label)));
    return {builder, builder->op("ReduceSum", {value, builder->add_ints(axes)}, {{"keepdims", 0}}),
            without(labels, dropped)};
  }

  /// With these axes in this order, those that it lacks being of size 1.
  ValueId lined_up(const Labels& order) const {
    Ints missing = axis_range(0, order.size());
    std::erase_if(missing, [&](int64_t axis) { return has(labels, order[axis]); });
    const ValueId sorted = arranged(common(order, labels)).value;
    return missing.empty() ? sorted : builder->op("Unsqueeze", {sorted, builder->add_ints(missing)});
  }
};

ValueId reshaped(Builder& builder, ValueId x, std::initializer_list<Ids> parts) {
  Ids sizes{builder.add_ints({})};
  for (const Ids& part : parts) sizes.insert(sizes.end(), part.begin(), part.end());
  return builder.op("Reshape", {x, builder.op("Concat", sizes, {{"axis", 0}})}, {{"allowzero", 1}});
}

// Laid out in one row, the diagonal of an n by n matrix is every (n + 1)th element.
Subscripts diagonal(const Subscripts& term, size_t repeat) {
  Builder& builder = *term.builder;
  const Labels label{term.labels[repeat]};
  if (const std::optional<Dims>& shape = builder.fact(term.value).shape) {
    unify(term.size(label[0]), (*shape)[repeat], text("the two sizes of '{}'", label));
  }
  Labels others = term.labels;
  others.erase(repeat, 1).erase(term.labels.find(label), 1);
  const Subscripts moved = term.arranged(others + label + label);
  const ValueId n = term.count(label);
  const ValueId leading = builder.op("Shape", {moved.value}, {{"end", -2}});
  const ValueId flat = reshaped(builder, moved.value, {{leading, builder.op("Mul", {n, n})}});
  const ValueId step = builder.op("Add", {n, builder.add_ints({1})});
  const ValueId picked = builder.op(
      "Slice", {flat, builder.add_ints({0}), builder.add_ints({INT64_MAX}), builder.add_ints({-1}), step});
  return {&builder, reshaped(builder, picked, {{leading, n}}), others + label};
}

Subscripts with_distinct_labels(Subscripts term) {
  for (size_t axis = 0; axis < term.labels.size(); ++axis) {
    if (term.labels.find(term.labels[axis]) == axis) continue;
    term = diagonal(term, axis);
    axis = 0;
  }
  return term;
}

/// Stretches those of `shared` that have size 1 in `term` to their size in `other`.
Subscripts stretched(Subscripts term, const Subscripts& other, const Labels& shared) {
  Ids sizes;
  for (const char label : term.labels) sizes.push_back(other.count(common({label}, shared)));
  term.value = term.builder->op("Expand", {term.value, term.builder->op("Concat", sizes, {{"axis", 0}})});
  return term;
}

/// Every label of either is in the other or in `needed`.
Subscripts multiplied(Subscripts a, Subscripts b, const Labels& needed) {
  Builder& builder = *a.builder;
  const Labels shared = common(a.labels, b.labels);
  const Labels batch = common(shared, needed);
  const Labels inner = without(shared, needed);
  const Labels rows = without(a.labels, shared);
  const Labels columns = without(b.labels, shared);
  for (const char label : shared) {
    require(!differ(a.size(label), b.size(label)) || a.size(label) == 1 || b.size(label) == 1,
            "'{}' stands for both {} and {}", label, a.size(label), b.size(label));
  }
  if (inner.empty()) {
    const Labels order = a.labels + columns;
    return {&builder, builder.op("Mul", {a.lined_up(order), b.lined_up(order)}), order};
  }
  // MatMul checks a single inner size by itself, but not several that have been merged.
  const auto may_differ = [&](char label) {
    return a.size(label) != b.size(label) && (inner.size() > 1 || a.size(label) == 1 || b.size(label) == 1);
  };
  if (std::ranges::any_of(inner, may_differ)) {
    a = stretched(a, b, inner);
    b = stretched(b, a, inner);
  }
  const auto as_matrices = [&](const Subscripts& term, const Labels& down, const Labels& across) {
    const ValueId sorted = term.arranged(batch + down + across).value;
    if (down.size() == 1 && across.size() == 1) return sorted;
    return reshaped(builder, sorted, {term.counts(batch), {term.count(down), term.count(across)}});
  };
  ValueId result = builder.op("MatMul", {as_matrices(a, rows, inner), as_matrices(b, inner, columns)});
  if (rows.size() != 1 || columns.size() != 1) {
    const ValueId batch_sizes = builder.op("Shape", {result}, {{"end", -2}});
    result = reshaped(builder, result, {{batch_sizes}, a.counts(rows), b.counts(columns)});
  }
  return {&builder, result, batch + rows + columns};
}

Ids expand_einsum(Builder& builder, const Node& node) {
  const Equation equation = parse_equation(builder, node);
  const DType dtype = builder.dtype(node.inputs[0]);
  Subscripts result{&builder, kNoValue, ""};
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    require(builder.dtype(node.inputs[i]) == dtype, "operand {} must be {} like those before it, but is {}",
            i, dtype, builder.dtype(node.inputs[i]));
    Labels needed = equation.output;
    for (size_t later = i + 1; later < node.inputs.size(); ++later) needed += equation.inputs[later];
    Subscripts term = with_distinct_labels({&builder, widened(builder, node.inputs[i]), equation.inputs[i]});
    term = term.summed_over(without(term.labels, needed + result.labels));
    result = i == 0 ? term : multiplied(result, term, needed);
  }
  return {cast_to(builder, result.arranged(equation.output).value, dtype)};
}

}  // namespace

OpList einsum_operators() {
  return {{.name = "Einsum",
           .since = 12,
           .inputs = {1, kAnyCount},
           .attributes = "equation",
           .expand = expand_einsum}};
}

}  // namespace planish
