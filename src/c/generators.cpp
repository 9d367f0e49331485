#include <algorithm>

#include "base/fail.hpp"
#include "c/arguments.hpp"
#include "planish/generator.hpp"

using namespace planish;
using namespace planish::c;

struct PlanishGenerator {
  std::shared_ptr<Host> host;
  Generator generator;
};

namespace {

Generator& generator_of(PlanishGenerator* handle) {
  return required(handle, "the generator").generator;
}

template <class T>
std::optional<T> if_given(const T* value) {
  return value != nullptr ? std::optional(*value) : std::nullopt;
}

}  // namespace

PlanishError* planish_generator_new(const PlanishSource* source, const PlanishGeneratorOptions* options,
                                    PlanishGenerator** generator) {
  return create(generator, [&] {
    const PlanishGeneratorOptions given = read_struct(options, "PlanishGeneratorOptions");
    check_flags(given.flags, PLANISH_GENERATOR_NO_DRAFT);
    const HostedOptions hosted = to_context_options(given.context);
    const GeneratorOptions all{to_build_options(given.build), hosted.options, given.context_length,
                               (given.flags & PLANISH_GENERATOR_NO_DRAFT) == 0};
    const PlanishSource from = read_struct(source, "PlanishSource");
    const bool is_plain_path = from.path != nullptr && from.data_folder == nullptr;
    return new PlanishGenerator{
        hosted.host, is_plain_path ? Generator(from.path, all) : Generator(parse(to_source(source)), all)};
  });
}

void planish_generator_free(PlanishGenerator* generator) {
  delete generator;
}

PlanishError* planish_generator_encode(PlanishGenerator* generator, const PlanishTensor* tensors,
                                       size_t count) {
  return attempt([&] {
    const std::vector<TensorInfo>& infos = generator_of(generator).encoder_inputs();
    if (count != infos.size())
      fail(ErrorCode::invalid_input, "the encoder has {} inputs; got {}", infos.size(), count);
    std::vector<Input> inputs;
    for (const PlanishTensor& tensor : array_of(tensors, count, "the array of tensors"))
      inputs.push_back(to_input(infos[inputs.size()].name, tensor));
    generator_of(generator).encode(inputs);
  });
}

PlanishError* planish_generator_start(PlanishGenerator* generator, const int64_t* prompt, size_t count,
                                      const PlanishGenerateOptions* options) {
  return attempt([&] {
    const PlanishGenerateOptions given = read_struct(options, "PlanishGenerateOptions");
    GenerateOptions all{if_given(given.max_tokens), if_given(given.temperature),        if_given(given.top_k),
                        if_given(given.top_p),      if_given(given.repetition_penalty), if_given(given.seed)};
    const std::span stop = array_of(given.stop, given.stop_count, "stop");
    if (given.stop != nullptr) all.stop.emplace(stop.begin(), stop.end());
    generator_of(generator).start(array_of(prompt, count, "the prompt"), all);
  });
}

PlanishError* planish_generator_next(PlanishGenerator* generator, int64_t* token) {
  return attempt([&] {
    int64_t& result = required(token, "the place for the token");
    result = generator_of(generator).next().value_or(-1);
  });
}

PlanishError* planish_generator_tokens(PlanishGenerator* generator, int64_t* tokens, size_t capacity,
                                       size_t* count) {
  return attempt([&] {
    const std::vector<int64_t> held = generator_of(generator).tokens();
    required(count, "the place for the count") = held.size();
    std::copy_n(held.begin(), std::min(capacity, held.size()), array_of(tokens, capacity, "tokens").begin());
  });
}

PlanishError* planish_generator_rewind(PlanishGenerator* generator, int64_t length) {
  return attempt([&] { generator_of(generator).rewind(length); });
}

PlanishError* planish_generator_reset(PlanishGenerator* generator) {
  return attempt([&] { generator_of(generator).reset(); });
}

void planish_generator_cancel(PlanishGenerator* generator) {
  if (generator != nullptr) generator->generator.cancel();
}
