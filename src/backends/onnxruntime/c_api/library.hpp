// ONNX Runtime's shared library, loaded when it is first wanted and never unloaded.
#pragma once

#include <onnxruntime_c_api.h>

#include <memory>

#include "base/fail.hpp"

namespace planish::ort {

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

struct Library {
  /// The one that ORT_DYLIB_PATH names now, or else the loader's. Throws `backend_unavailable`.
  static const Library& find();

  /// Takes the status, and throws it as `code` unless it says that all is well.
  void check(OrtStatus* status, ErrorCode code = ErrorCode::run_failed) const;

  /// Calls a function whose last parameter is its result.
  template <class T, class Function, class... Args>
  T get(Function function, Args... args) const {
    T result{};
    check(function(args..., &result));
    return result;
  }

  /// The same, for a result that must be released.
  template <class T, class Function, class... Args>
  Owned<T> make(void (*release)(T*), Function function, Args... args) const {
    return {get<T*>(function, args...), release};
  }

  const OrtApi& api;
  std::string version;
  OrtEnv* env = nullptr;
  OrtAllocator* allocator = nullptr;
};

}  // namespace planish::ort
