// What the tests of the C interface share.
#pragma once

#include <gtest/gtest.h>

#include "planish/engine.hpp"
#include "planish/planish.h"
#include "support/networks.hpp"

namespace planish::testing {

/// Frees the error.
inline int32_t code_of(PlanishError* error) {
  const int32_t code = planish_error_code(error);
  planish_error_free(error);
  return code;
}

inline void ok(PlanishError* error) {
  const std::string message = planish_error_message(error);
  if (code_of(error) != PLANISH_OK) throw std::runtime_error(message);
}

/// Frees a handle at the end of its scope, unless it has been set to null.
template <class Handle, auto Free>
struct Owned {
  Owned() = default;
  Owned(const Owned&) = delete;
  Owned& operator=(const Owned&) = delete;
  ~Owned() { Free(handle); }

  operator Handle*() const { return handle; }  // NOLINT(google-explicit-constructor)
  void free() { Free(std::exchange(handle, nullptr)); }

  Handle* handle = nullptr;
};

using OwnedEngine = Owned<PlanishEngine, planish_engine_free>;
using OwnedContext = Owned<PlanishContext, planish_context_free>;
using OwnedError = Owned<PlanishError, planish_error_free>;

/// The file of `network_of(formula)`.
struct ModelFile {
  explicit ModelFile(std::string_view formula) : bytes(network_of(formula).serialize()) {}

  std::vector<std::byte> bytes;
  PlanishSource source{
      .struct_size = sizeof(PlanishSource), .bytes = bytes.data(), .byte_count = bytes.size()};
};

struct BuiltEngine : OwnedEngine {
  explicit BuiltEngine(std::string_view formula) {
    const ModelFile model(formula);
    ok(planish_build(&model.source, nullptr, &handle));
  }
};

/// Rows of two.
inline PlanishTensor pairs(const Floats& values) {
  return {.dtype = PLANISH_FLOAT32, .rank = 2, .shape = {std::ssize(values) / 2, 2}, .data = values.data()};
}

inline Floats floats_of(const PlanishTensor& tensor) {
  return floats_of(TensorView(tensor.data, static_cast<DType>(tensor.dtype), {tensor.shape, tensor.rank}));
}

inline Floats run_on(PlanishContext* context, const Floats& x) {
  PlanishTensor tensor = pairs(x);
  ok(planish_context_set_input(context, 0, &tensor));
  ok(planish_context_run(context, nullptr));
  ok(planish_context_output(context, 0, &tensor));
  return floats_of(tensor);
}

/// Runs tasks in turn, last first, and counts them.
struct CountingExecutor {
  size_t tasks = 0;
  PlanishExecutor table{2,
                        [](void* user, size_t count, PlanishTask task, void* argument) {
                          *static_cast<size_t*>(user) += count;
                          while (count > 0) task(argument, --count);
                        },
                        &tasks};
};

}  // namespace planish::testing
