// The boundary that no exception crosses.
#pragma once

#include <exception>

#include "base/function_ref.hpp"
#include "planish/planish.h"

namespace planish::c {

/// Never null: without the memory for a new error, it is one that says so and is never freed.
PlanishError* to_error(const std::exception_ptr& thrown) noexcept;

/// Null, or what the work threw.
PlanishError* attempt(FunctionRef<void()> work) noexcept;

[[noreturn]] void refuse_null(const char* what);

template <class T>
T& required(T* pointer, const char* what) {
  if (pointer == nullptr) refuse_null(what);
  return *pointer;
}

/// Stores the handle that `make` gives, or null if it throws.
template <class Handle, class Make>
PlanishError* create(Handle** result, const Make& make) noexcept {
  return attempt([&] {
    required(result, "the place for the result") = nullptr;
    *result = make();
  });
}

}  // namespace planish::c
