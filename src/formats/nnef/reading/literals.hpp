// The operators and built-in functions of NNEF's language.
#pragma once

#include "formats/nnef/reading/call.hpp"
#include "formats/nnef/reading/syntax.hpp"

namespace planish::nnef {

/// The value of an expression whose parts have these values; nothing if it is for an operation to work out.
std::optional<Item> compute(const Expression& expression, const Items& parts, Builder& builder);

/// The operation that an operator stands for between tensors, or that a call names.
std::string_view operation_of(const Expression& expression);

}  // namespace planish::nnef
