#include "graph/fact.hpp"

#include <utility>

#include "base/fail.hpp"
#include "base/remote.hpp"

namespace planish {

Fact::Fact() = default;
Fact::Fact(const Fact&) = default;
Fact::Fact(Fact&&) noexcept = default;
Fact& Fact::operator=(const Fact&) = default;
Fact& Fact::operator=(Fact&&) noexcept = default;
Fact::~Fact() = default;

Fact Fact::tensor(DType dtype, std::optional<Dims> shape) {
  Fact fact;
  fact.kind = Kind::tensor;
  fact.dtype = dtype;
  fact.shape = std::move(shape);
  return fact;
}

Fact Fact::of(const Value& value) {
  Fact fact;
  switch (value.kind()) {
    case Value::Kind::none:
      fact.optional = true;
      break;
    case Value::Kind::tensor:
      fact = tensor(value.tensor().dtype(), to_dims(value.tensor().shape()));
      if (!is_remote(value)) fact.constant = value.tensor();
      break;
    case Value::Kind::map:
      fact.kind = Kind::map;
      fact.key_dtype = value.map_keys().dtype();
      fact.dtype = value.map_values().dtype();
      break;
    case Value::Kind::sequence:
      const Fact item = value.items().empty() ? Fact() : of(value.items().front());
      fact.kind = item.kind == Kind::map ? Kind::map_sequence : Kind::sequence;
      fact.key_dtype = item.key_dtype;
      fact.dtype = item.dtype;
  }
  return fact;
}

bool Fact::is_concrete() const {
  return is_tensor() && dtype != DType::undefined && shape && planish::is_concrete(*shape);
}

std::string to_string(const Fact& fact) {
  std::string result = text("{}{}", fact.dtype, fact.shape ? to_string(*fact.shape) : "");
  using enum Fact::Kind;
  if (fact.kind == unknown) result = "?";
  if (fact.kind == map || fact.kind == map_sequence) result = text("map<{},{}>", fact.key_dtype, fact.dtype);
  if (fact.kind == sequence || fact.kind == map_sequence) result = text("sequence<{}>", result);
  return fact.optional ? text("optional<{}>", result) : result;
}

}  // namespace planish
