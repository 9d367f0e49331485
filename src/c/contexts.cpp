#include <mutex>

#include "base/fail.hpp"
#include "c/arguments.hpp"
#include "c/descriptions.hpp"
#include "c/values.hpp"

using namespace planish;
using namespace planish::c;

struct PlanishContext {
  using Strings = std::vector<PlanishBytes>;

  PlanishContext(const Engine& engine, const HostedOptions& hosted)
      : host(hosted.host),
        context(engine, hosted.options),
        output_strings(engine.outputs().size()),
        state_strings(engine.inputs().size() + engine.overridable_inputs().size()) {}

  std::shared_ptr<Host> host;
  Context context;

  /// What the caller has been given pointers to. The context refuses a second caller only while a call to it
  /// lasts, so these have a lock of their own.
  std::mutex mutex;
  std::vector<Strings> output_strings;
  Outputs state;
  std::vector<Strings> state_strings;
};

namespace {

Context& context_of(PlanishContext* handle) {
  return required(handle, "the context").context;
}

bool is_always_numbers(const TensorInfo& info) {
  return info.kind == TensorInfo::Kind::tensor && !info.optional && info.dtype != DType::string &&
         info.dtype != DType::undefined;
}

/// The result points into `strings` if that is what the value holds.
PlanishTensor describe_value(const Value& value, const std::string& name, PlanishContext::Strings& strings) {
  if (value.is_none()) return {};
  if (!value.is_tensor()) {
    fail(ErrorCode::invalid_input,
         "\"{}\" is a {}, not a tensor; planish_context_take_output reads such outputs", name, value.kind());
  }
  return describe(value.tensor(), strings);
}

void check_one_for_each_input(const Context& context, const PlanishTensor* tensors, size_t count) {
  array_of(tensors, count, "the array of tensors");
  const size_t inputs = context.engine().inputs().size();
  if (count != inputs && count != inputs + context.engine().overridable_inputs().size())
    fail(ErrorCode::invalid_input, "the engine has {} inputs; got {}", inputs, count);
}

}  // namespace

PlanishError* planish_context_new(const PlanishEngine* engine, const PlanishContextOptions* options,
                                  PlanishContext** context) {
  return create(context, [&] { return new PlanishContext(engine_of(engine), to_context_options(options)); });
}

void planish_context_free(PlanishContext* context) {
  delete context;
}

PlanishError* planish_context_prepare(PlanishContext* context, const PlanishNamedShape* shapes,
                                      size_t count) {
  return attempt([&] {
    std::map<std::string, Shape> by_name;
    for (const PlanishNamedShape& shape : array_of(shapes, count, "shapes")) {
      by_name[to_text(shape.name, "a shape's name")] = to_shape(shape);
    }
    context_of(context).prepare(by_name);
  });
}

PlanishError* planish_context_set_input(PlanishContext* context, size_t index, const PlanishTensor* tensor) {
  return attempt([&] {
    if (tensor == nullptr) return context_of(context).set_input(index, Value());
    if (tensor->dtype != PLANISH_STRING) return context_of(context).set_input(index, to_view(*tensor));
    context_of(context).set_input(index, to_input("", *tensor).value);
  });
}

PlanishError* planish_context_set_input_value(PlanishContext* context, size_t index,
                                              const PlanishValue* value) {
  return attempt([&] { context_of(context).set_input(index, to_value(required(value, "the value"))); });
}

PlanishError* planish_context_set_output(PlanishContext* context, size_t index, void* memory,
                                         size_t capacity_bytes, int32_t device) {
  return attempt([&] { context_of(context).set_output(index, memory, capacity_bytes, to_device(device)); });
}

PlanishError* planish_context_clear(PlanishContext* context) {
  return attempt([&] { context_of(context).clear(); });
}

PlanishError* planish_context_run(PlanishContext* context, const PlanishRunOptions* options) {
  return attempt([&] {
    const double timeout = read_struct(options, "PlanishRunOptions").timeout;
    context_of(context).run_with({.timeout = timeout != 0 ? std::optional(timeout) : std::nullopt});
  });
}

PlanishError* planish_context_output(PlanishContext* context, size_t index, PlanishTensor* tensor) {
  return attempt([&] {
    PlanishTensor& result = required(tensor, "the tensor");
    const std::vector<TensorInfo>& outputs = context_of(context).engine().outputs();
    // Only a view can be in a GPU's memory. The context refuses an index that is too large.
    if (index >= outputs.size() || is_always_numbers(outputs[index])) {
      result = describe(context->context.output(index));
      return;
    }
    const std::lock_guard lock(context->mutex);
    result = describe_value(context->context.output_value(index), outputs[index].name,
                            context->output_strings[index]);
  });
}

PlanishError* planish_context_take_output(PlanishContext* context, size_t index, const PlanishValue** value) {
  return create(value, [&] {
    Value taken = context_of(context).take_output(index);
    return new ValueDescription(std::move(taken), context->host);
  });
}

void planish_context_cancel(PlanishContext* context) {
  if (context != nullptr) context->context.cancel();
}

PlanishError* planish_context_get_state(PlanishContext* context, PlanishTensor* tensors, size_t count) {
  return attempt([&] {
    check_one_for_each_input(context_of(context), tensors, count);
    const std::lock_guard lock(context->mutex);
    context->state = context->context.get_state();
    std::fill_n(tensors, count, PlanishTensor{});
    for (const auto& [name, value] : context->state) {
      const size_t index = context->context.engine().input_index(name);
      if (index >= count) {
        fail(ErrorCode::invalid_input,
             "the state \"{}\" is an overridable input, so the array must include those", name);
      }
      tensors[index] = describe_value(value, name, context->state_strings[index]);
    }
  });
}

PlanishError* planish_context_set_state(PlanishContext* context, const PlanishTensor* tensors, size_t count) {
  return attempt([&] {
    check_one_for_each_input(context_of(context), tensors, count);
    std::vector<Input> values;
    for (size_t i = 0; i < count; ++i) {
      if (tensors[i].dtype == 0) continue;
      values.push_back(to_input(context->context.engine().input(i).name, tensors[i]));
    }
    context->context.set_state(values);
  });
}

PlanishError* planish_context_truncate_state(PlanishContext* context, size_t index, int64_t axis,
                                             int64_t length) {
  return attempt([&] {
    context_of(context).truncate_state(context_of(context).engine().input(index).name, axis, length);
  });
}

PlanishError* planish_context_reset_state(PlanishContext* context) {
  return attempt([&] { context_of(context).reset_state(); });
}
