#include "passes/analysis/pattern.hpp"

#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "base/dtype.hpp"

namespace planish::pattern {

struct Pattern::Term {
  enum class Kind : uint8_t { any, constant, scalar, number, op, either };

  Kind kind = Kind::any;
  std::string_view op{};
  std::vector<Pattern> parts{};
  double number = 0;
  bool commutes = false;
};

namespace {

using Term = Pattern::Term;
using Kind = Term::Kind;

Term op_term(std::string_view name, std::vector<Pattern> inputs) {
  const bool commutes =
      inputs.size() == 2 && (name == "Add" || name == "Mul" || name == "Min" || name == "Max");
  return {.kind = Kind::op, .op = name, .parts = std::move(inputs), .commutes = commutes};
}

double precision_of(DType dtype) {
  switch (dtype) {
    case DType::float64:
      return 1e-10;
    case DType::float32:
      return 1e-6;
    case DType::float16:
      return 1e-3;
    case DType::bfloat16:
      return 8e-3;
    default:
      return 0;
  }
}

bool holds_number(const Tensor& tensor, double number) {
  const double tolerance = static_cast<float>(number) == number ? 0 : precision_of(tensor.dtype());
  return std::abs(to_double(tensor) - number) <= tolerance * std::abs(number);
}

}  // namespace

/// A depth-first search. Each step hands `rest` the remainder of the match, so a failure anywhere can send it
/// back to try another order or alternative. Its depth is the pattern's, not the graph's.
class Matcher {
 public:
  Matcher(const Builder& builder, const Node& root) : builder_(builder), root_(root) {
    found_.builder_ = &builder;
  }

  Match run(const Pattern& pattern) && {
    value(*pattern.term(), root_.output(), nullptr, [this] { return is_self_contained(); });
    return std::move(found_);
  }

 private:
  using Rest = FunctionRef<bool()>;

  bool value(const Term& term, ValueId id, const Node* reader, Rest rest) {
    if (id == kNoValue) return false;
    if (const Match::Binding* bound = found_.find(&term)) return bound->value == id && rest();
    const Node* node = nullptr;
    if (term.kind == Kind::op) {
      node = reader == nullptr ? &root_ : builder_.producer(id);
      if (node == nullptr || !node->is(term.op) || node->output() != id) return false;
      if (node->inputs.size() != term.parts.size()) return false;
    } else if (term.kind != Kind::either && !is_leaf(term, id, reader)) {
      return false;
    }
    found_.bindings_.push_back({&term, id, node});
    if (term.kind == Kind::either) {
      for (const Pattern& part : term.parts) {
        if (value(*part.term(), id, reader, rest)) return true;
      }
    } else if (inputs(term, node, 0, false, rest) || (term.commutes && inputs(term, node, 0, true, rest))) {
      return true;
    }
    found_.bindings_.pop_back();
    return false;
  }

  bool inputs(const Term& term, const Node* node, size_t next, bool swapped, Rest rest) {
    if (next == term.parts.size()) return rest();
    return value(*term.parts[next].term(), node->inputs[swapped ? 1 - next : next], node,
                 [&] { return inputs(term, node, next + 1, swapped, rest); });
  }

  bool is_leaf(const Term& term, ValueId id, const Node* reader) const {
    if (term.kind == Kind::any) return true;
    const Tensor* tensor = builder_.constant(id);
    if (tensor == nullptr || reader == nullptr) return false;
    if (term.kind == Kind::constant) return true;
    if (tensor->size() != 1 || !(is_float(tensor->dtype()) || is_integer(tensor->dtype()))) return false;
    const auto has_its_rank = [&](ValueId other) {
      if (other == id || other == kNoValue) return false;
      const std::optional<Dims>& shape = builder_.fact(other).shape;
      return shape && shape->size() >= tensor->rank();
    };
    if (tensor->rank() > 0 && std::ranges::none_of(reader->inputs, has_its_rank)) return false;
    return term.kind == Kind::scalar || holds_number(*tensor, term.number);
  }

  bool is_self_contained() const {
    std::vector<const Node*> going;
    for (const Match::Binding& binding : found_.bindings_) {
      if (binding.node == nullptr) continue;
      if (std::ranges::find(going, binding.node) == going.end()) going.push_back(binding.node);
    }
    for (const Node* node : going) {
      for (const ValueId id : node->outputs) {
        if (id == kNoValue || id == root_.output()) continue;
        size_t inner_readers = 0;
        for (const Node* reader : going) inner_readers += std::ranges::count(reader->inputs, id);
        if (builder_.reader_count(id) != inner_readers) return false;
      }
    }
    return true;
  }

  const Builder& builder_;
  const Node& root_;
  Match found_;
};

Pattern::Pattern(double number) : Pattern(Term{.kind = Kind::number, .number = number}) {}
Pattern::Pattern(Term term) : term_(std::make_shared<const Term>(std::move(term))) {}

Pattern any() {
  return Pattern(Term{.kind = Kind::any});
}
Pattern constant() {
  return Pattern(Term{.kind = Kind::constant});
}
Pattern scalar() {
  return Pattern(Term{.kind = Kind::scalar});
}
Pattern op(std::string_view qualified_op, std::vector<Pattern> inputs) {
  return Pattern(op_term(qualified_op, std::move(inputs)));
}
Pattern product(const Pattern& a, const Pattern& b, const Pattern& c) {
  return (a * b) * c | (a * c) * b | a * (b * c);
}

Pattern operator|(const Pattern& a, const Pattern& b) {
  return Pattern(Term{.kind = Kind::either, .parts = {a, b}});
}
Pattern operator+(const Pattern& a, const Pattern& b) {
  return op("Add", {a, b});
}
Pattern operator-(const Pattern& a, const Pattern& b) {
  return op("Sub", {a, b});
}
Pattern operator*(const Pattern& a, const Pattern& b) {
  return op("Mul", {a, b});
}
Pattern operator/(const Pattern& a, const Pattern& b) {
  return op("Div", {a, b});
}
Pattern operator/(const Pattern& a, double divisor) {
  return a / Pattern(divisor) | a * (1 / divisor);
}

const Match::Binding* Match::find(const Pattern::Term* term) const {
  const auto binding = std::ranges::find(bindings_, term, &Binding::term);
  return binding == bindings_.end() ? nullptr : &*binding;
}

ValueId Match::operator[](const Pattern& part) const {
  const Binding* binding = find(part.term());
  return binding != nullptr ? binding->value : kNoValue;
}

const Node* Match::node(const Pattern& part) const {
  const Binding* binding = find(part.term());
  return binding != nullptr ? binding->node : nullptr;
}

double Match::number(const Pattern& part) const {
  return to_double(builder_->fact((*this)[part]).constant);
}

Match match(const Builder& builder, const Node& root, const Pattern& pattern) {
  return Matcher(builder, root).run(pattern);
}

}  // namespace planish::pattern
