#include <cmath>

#include "support/allocations.hpp"
#include "support/handles.hpp"

namespace planish::testing {
namespace {

using OwnedScheduler = Owned<PlanishScheduler, planish_scheduler_free>;

/// y0 is the sum of every x0 so far, plus 1000 times the agent's number.
struct Accumulator : Owned<PlanishInferer, planish_inferer_free> {
  explicit Accumulator(uint64_t batching = PLANISH_BATCHING_DYNAMIC) {
    const BuiltEngine engine("x = float32[n,2]; h = float32[n,2]; e = float32[n,2]; s = x + h; s + e, s");
    const PlanishNamedText state{"x1", "y1"};
    const PlanishNoise noise{.input = "x2",
                             .generator = [](void*, uint64_t agent, uint64_t, float* row, size_t count) {
                               std::fill_n(row, count, 1000.0F * static_cast<float>(agent));
                             }};
    const size_t size = 2;
    const PlanishInfererOptions options{
        sizeof options, batching, &size, batching >= PLANISH_BATCHING_FIXED, &noise, 1, &state, 1, 8};
    ok(planish_inferer_new(engine, &options, &handle));
    for (const uint64_t agent : {1, 2}) ok(planish_inferer_begin_agent(handle, agent));
  }
};

TEST(C, InferersKeepEachAgentsState) {
  const Floats x{1, 2};
  const PlanishTensor row = pairs(x);
  for (uint64_t batching = 0; batching <= PLANISH_BATCHING_MEMOIZING; ++batching) {
    const Accumulator inferer(batching);
    const PlanishSignature& signature = *planish_inferer_signature(inferer);
    ASSERT_EQ(signature.input_count, 1U);
    EXPECT_EQ(signature.inputs[0]->rank, 1);
    const PlanishResults* results = nullptr;
    ok(planish_inferer_push(inferer, 1, &row, 1));
    ok(planish_inferer_execute(inferer, &results));
    ok(planish_inferer_push(inferer, 2, &row, 1));
    ok(planish_inferer_push(inferer, 1, &row, 1));
    EXPECT_EQ(code_of(planish_inferer_push(inferer, 3, &row, 1)), PLANISH_ERROR_INVALID_INPUT);
    EXPECT_EQ(code_of(planish_inferer_push(inferer, 1, &row, 0)), PLANISH_ERROR_INVALID_INPUT);
    ok(planish_inferer_execute(inferer, &results));
    ASSERT_EQ(results->agent_count, 2U);
    EXPECT_EQ(results->agents[0], 2U);
    EXPECT_EQ(floats_of(results->outputs[0]), (Floats{2001, 2002, 1002, 1004}));
  }
  EXPECT_THROW(Accumulator(4), std::runtime_error);
}

TEST(C, AnInfererSwapsItsModelAndDropsRows) {
  const Accumulator inferer;
  const Floats x{1, 2};
  const PlanishTensor row = pairs(x);
  ok(planish_inferer_push(inferer, 1, &row, 1));
  ok(planish_inferer_clear(inferer));
  for (const uint64_t agent : {1, 2}) ok(planish_inferer_push(inferer, agent, &row, 1));
  ok(planish_inferer_end_agent(inferer, 2));
  const BuiltEngine other("x = float32[n,2]; h = float32[n,2]; e = float32[n,2]; s = x + h; s - e, s");
  ok(planish_inferer_swap_model(inferer, other));
  const PlanishResults* results = nullptr;
  ok(planish_inferer_execute(inferer, &results));
  EXPECT_EQ(floats_of(results->outputs[0]), (Floats{-999, -998}));
}

TEST(C, ASchedulerOutlivesItsInferersHandlesAndAllocatesNothing) {
  CountingExecutor executor;
  const PlanishSchedulerOptions options{.struct_size = sizeof options, .executor = &executor.table};
  OwnedScheduler scheduler;
  ok(planish_scheduler_new(&options, &scheduler.handle));
  uint64_t brains[2];
  for (uint64_t& brain : brains) ok(planish_scheduler_add(scheduler, Accumulator(), &brain));
  const Floats x{1, 2};
  const PlanishTensor row = pairs(x);
  const auto frame = [&] {
    for (const uint64_t i : {1, 0}) ok(planish_scheduler_push(scheduler, brains[i], i + 1, &row, 1));
    ok(planish_scheduler_run(scheduler, INFINITY));
  };
  frame();
  const size_t before = allocation_count();
  frame();
  EXPECT_EQ(allocation_count(), before);
  EXPECT_EQ(executor.tasks, 4U);
  const PlanishResults& first = *planish_scheduler_results(scheduler, 0);
  EXPECT_EQ(first.brain, brains[1]);
  EXPECT_EQ(floats_of(first.outputs[0]), (Floats{2002, 2004}));
  EXPECT_EQ(planish_scheduler_results(scheduler, 2), nullptr);
  ok(planish_scheduler_remove(scheduler, brains[0]));
  EXPECT_EQ(code_of(planish_scheduler_push(scheduler, brains[0], 1, &row, 1)), PLANISH_ERROR_INVALID_INPUT);
}

TEST(C, AModelThatFailsKeepsItsRowsQueued) {
  const BuiltEngine engine("i = int64[n]; Gather(weights[3,2], i)");
  Owned<PlanishInferer, planish_inferer_free> inferer;
  OwnedScheduler scheduler;
  ok(planish_inferer_new(engine, nullptr, &inferer.handle));
  ok(planish_scheduler_new(nullptr, &scheduler.handle));
  uint64_t brain = 0;
  ok(planish_scheduler_add(scheduler, inferer, &brain));
  const int64_t too_far = 3;
  const PlanishTensor row{.dtype = PLANISH_INT64, .data = &too_far};
  ok(planish_scheduler_push(scheduler, brain, 5, &row, 1));
  ok(planish_scheduler_run(scheduler, 1));
  const PlanishResults& results = *planish_scheduler_results(scheduler, 0);
  EXPECT_EQ(results.agent_count, 0U);
  ASSERT_NE(results.error, nullptr);
  EXPECT_STREQ(planish_error_diagnostic(results.error, 0)->op, "Gather");
  size_t queued = 0;
  ok(planish_scheduler_queued(scheduler, brain, &queued));
  EXPECT_EQ(queued, 1U);
}

}  // namespace
}  // namespace planish::testing
