#pragma once

#include <type_traits>
#include <utility>

namespace planish {

template <class Signature>
class FunctionRef;

/// A callback parameter that neither allocates nor owns: the callable must outlive it.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Callable>
    requires(!std::is_same_v<Callable, FunctionRef> &&
             std::is_invocable_r_v<Result, const Callable&, Args...>)
  FunctionRef(const Callable& callable)  // NOLINT(google-explicit-constructor)
      : callable_(reinterpret_cast<const void*>(&callable)),
        // NOLINTNEXTLINE(performance-unnecessary-value-param): some callables take them by value.
        call_([](const void* target, Args... args) -> Result {
          return (*reinterpret_cast<const Callable*>(const_cast<void*>(target)))(std::forward<Args>(args)...);
        }) {}

  Result operator()(Args... args) const { return call_(callable_, std::forward<Args>(args)...); }

 private:
  const void* callable_;
  Result (*call_)(const void*, Args...);
};

}  // namespace planish
