#include "support/allocations.hpp"
#include "support/handles.hpp"

namespace planish::testing {
namespace {

constexpr std::string_view kLayer = "x = float32[n,2]; Softmax(Relu(MatMul(x, weights[2,2]) + 1), axis=-1)";

/// Fails each of the job's allocations in turn. It must then say so, or give the right answer all the same.
void expect_clean_failures(size_t least_bytes, FunctionRef<PlanishError*(PlanishEngine**)> make_engine) {
  const Floats x{1, 2};
  Floats y(2);
  const auto job = [&] {
    OwnedEngine engine;
    OwnedContext context;
    const PlanishTensor input = pairs(x);
    if (PlanishError* error = make_engine(&engine.handle)) return error;
    if (PlanishError* error = planish_context_new(engine, nullptr, &context.handle)) return error;
    if (PlanishError* error = planish_context_set_input(context, 0, &input)) return error;
    if (PlanishError* error = planish_context_set_output(context, 0, y.data(), 8, 0)) return error;
    // A run that failed leaves the context usable.
    planish_error_free(planish_context_run(context, nullptr));
    return planish_context_run(context, nullptr);
  };
  ok(job());
  const Floats expected = y;
  const size_t start = allocation_count();
  ok(job());
  const size_t total = allocation_count() - start;
  size_t failures = 0;
  for (size_t n = 0; n < total; ++n) {
    y = {0, 0};
    fail_allocation_at(allocation_count() + n, least_bytes);
    OwnedError error;
    error.handle = job();
    fail_allocation_at(SIZE_MAX, 0);
    if (error.handle == nullptr) {
      EXPECT_EQ(y, expected) << n;
    } else {
      EXPECT_EQ(planish_error_code(error), PLANISH_ERROR_OUT_OF_MEMORY) << planish_error_message(error);
      ++failures;
    }
  }
  EXPECT_GT(failures, 10U);
}

TEST(C, AnyAllocationMayFailInABuildOrARun) {
  const ModelFile model(kLayer);
  expect_clean_failures(
      0, [&](PlanishEngine** engine) { return planish_build(&model.source, nullptr, engine); });
}

// The options pass through nlohmann's JSON, which does not survive the failure of its small allocations.
TEST(C, AnyLargeAllocationMayFailInASaveOrALoad) {
  const BuiltEngine built(kLayer);
  expect_clean_failures(512, [&](PlanishEngine** engine) {
    Owned<const PlanishBytes, planish_bytes_free> bytes;
    if (PlanishError* error = planish_engine_serialize(built, &bytes.handle)) return error;
    const PlanishSource file{sizeof file, nullptr, bytes.handle->data, bytes.handle->size};
    return planish_load(&file, nullptr, engine);
  });
}

}  // namespace
}  // namespace planish::testing
