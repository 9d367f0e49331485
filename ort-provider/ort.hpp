// ONNX Runtime's C API, with exceptions in place of statuses.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>
#include <string>
#include <vector>

#include "planish/dtype.hpp"
#include "planish/log.hpp"
#include "planish/tensor.hpp"

namespace planish::provider {

/// Set by `CreateEpFactories`, before anything else runs.
inline const OrtApi* ort = nullptr;

/// Releases a failure, and throws it as an `Error`.
void succeed(OrtStatus* status);

/// The exception that is being handled.
OrtStatus* current_failure() noexcept;

/// The body of a callback, out of which nothing may be thrown.
template <class Work>
OrtStatus* guarded(const Work& work) noexcept {
  try {
    work();
    return nullptr;
  } catch (...) {
    return current_failure();
  }
}

/// Calls a function whose last parameter receives the result.
template <class Result, class Function, class... Args>
Result ask(Function function, Args... args) {
  Result result{};
  succeed(function(args..., &result));
  return result;
}

/// The same for a string, which may be null.
template <class Function, class Owner>
std::string ask_text(Function function, const Owner* owner) {
  const char* const text = ask<const char*>(function, owner);
  return text != nullptr ? text : "";
}

/// Calls a pair of functions, of which one counts and the other fills an array.
template <class Item, class Count, class Fill, class Owner>
std::vector<Item> ask_list(Count count, Fill fill, const Owner* owner) {
  std::vector<Item> items(ask<size_t>(count, owner));
  if (!items.empty()) succeed(fill(owner, items.data(), items.size()));
  return items;
}

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

void log(const OrtLogger* logger, Severity severity, std::string_view message);

/// Whether ONNX Runtime and Planish lay such elements out alike: not strings, nor types narrower than a byte.
bool is_exchangeable(DType dtype);

/// Throws unless the type is exchangeable.
TensorView view_of(const OrtValue* value);

struct TensorRef {
  explicit TensorRef(const OrtValue* value);

  DType dtype;
  const int64_t* dims = nullptr;
  size_t rank = 0;
};

}  // namespace planish::provider
