#pragma once

#include <initializer_list>
#include <string_view>

#include "graph/attributes.hpp"

namespace planish {

/// The position of `value` among `choices`. Throws if it is not there; `what` names it in the message.
size_t choice_of(std::string_view what, std::string_view value,
                 std::initializer_list<std::string_view> choices);

/// The same for an attribute, which defaults to the first choice.
size_t choice_of(const Attributes& attrs, std::string_view name,
                 std::initializer_list<std::string_view> choices);

/// A string attribute as an enumerator of `Enum`, which lists the choices in this order, the default first.
template <class Enum>
Enum chosen(const Attributes& attrs, std::string_view name, std::initializer_list<std::string_view> choices) {
  return static_cast<Enum>(choice_of(attrs, name, choices));
}

}  // namespace planish
