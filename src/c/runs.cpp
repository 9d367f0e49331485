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

void add_input(std::vector<Input>& inputs, const Engine& engine, size_t index, const PlanishTensor& tensor) {
  if (tensor.dtype != 0) inputs.push_back(to_input(engine.input(index).name, tensor));
}

void add_input(std::vector<Input>& inputs, const Engine& engine, size_t index, const PlanishValue& value) {
  // The run copies a tensor by itself.
  if (value.kind == PLANISH_KIND_TENSOR) return add_input(inputs, engine, index, value.tensor);
  if (value.kind != PLANISH_KIND_UNKNOWN) inputs.emplace_back(engine.input(index).name, to_value(value));
}

template <class Given>
PlanishError* start_run(const PlanishEngine* engine, const Given* inputs, size_t count,
                        const PlanishRunOptions* options, PlanishCompletion done, void* user,
                        PlanishRun** run) {
  return attempt([&] {
    if (run != nullptr) *run = nullptr;
    if (done == nullptr) refuse_null("the completion");
    std::vector<Input> named;
    for (const Given& input : array_of(inputs, count, "the array of inputs"))
      add_input(named, engine_of(engine), &input - inputs, input);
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

}  // namespace

PlanishError* planish_engine_run_async(const PlanishEngine* engine, const PlanishTensor* inputs, size_t count,
                                       const PlanishRunOptions* options, PlanishCompletion done, void* user,
                                       PlanishRun** run) {
  return start_run(engine, inputs, count, options, done, user, run);
}

PlanishError* planish_engine_run_values_async(const PlanishEngine* engine, const PlanishValue* inputs,
                                              size_t count, const PlanishRunOptions* options,
                                              PlanishCompletion done, void* user, PlanishRun** run) {
  return start_run(engine, inputs, count, options, done, user, run);
}

void planish_run_cancel(PlanishRun* run) {
  if (run != nullptr) run->source.request_stop();
}

void planish_run_free(PlanishRun* run) {
  delete run;
}
