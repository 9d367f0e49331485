// Runs that the caller does not wait for.
#include "base/fail.hpp"
#include "c/descriptions.hpp"
#include "c/values.hpp"

using namespace planish;
using namespace planish::c;

struct PlanishRun {
  std::stop_source source;
};

namespace {

Completion to_completion(PlanishCompletion done, void* user) {
  return [done, user](const Outputs& outputs, const std::exception_ptr& failure) {
    const PlanishValue* sequence = nullptr;
    PlanishError* const error = create(&sequence, [&] {
      if (failure) std::rethrow_exception(failure);
      std::vector<Value> values;
      for (const auto& [name, value] : outputs) values.push_back(value);
      return new ValueDescription(Value::sequence(std::move(values)), nullptr);
    });
    done(user, error, sequence);
  };
}

}  // namespace

PlanishError* planish_engine_run_async(const PlanishEngine* engine, const PlanishTensor* inputs, size_t count,
                                       const PlanishRunOptions* options, PlanishCompletion done, void* user,
                                       PlanishRun** run) {
  return attempt([&] {
    if (run != nullptr) *run = nullptr;
    if (done == nullptr) refuse_null("the completion");
    std::vector<Input> named;
    for (const PlanishTensor& tensor : array_of(inputs, count, "the array of inputs")) {
      if (tensor.dtype != 0)
        named.push_back(to_input(engine_of(engine).input(&tensor - inputs).name, tensor));
    }
    const PlanishRunOptions given = read_struct(options, "PlanishRunOptions");
    auto handle = std::make_unique<PlanishRun>();
    engine_of(engine).run_async(named,
                                {.timeout = given.timeout != 0 ? std::optional(given.timeout) : std::nullopt,
                                 .stop = handle->source.get_token(),
                                 .threads = given.threads},
                                to_completion(done, user));
    if (run != nullptr) *run = handle.release();
  });
}

void planish_run_cancel(PlanishRun* run) {
  if (run != nullptr) run->source.request_stop();
}

void planish_run_free(PlanishRun* run) {
  delete run;
}
