#include "ops/support/choice.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace planish {

size_t choice_of(std::string_view what, std::string_view value,
                 std::initializer_list<std::string_view> choices) {
  const auto* found = std::ranges::find(choices, value);
  if (found == choices.end()) {
    fail(ErrorCode::invalid_node, "{} must be one of {}, not '{}'", what, fmt::join(choices, ", "), value);
  }
  return found - choices.begin();
}

size_t choice_of(const Attributes& attrs, std::string_view name,
                 std::initializer_list<std::string_view> choices) {
  return choice_of(name, attrs.get_string(name, *choices.begin()), choices);
}

}  // namespace planish
