#include "support/handles.hpp"

namespace planish::testing {
namespace {

/// Its logits after a token favour the next of five, in a circle.
std::vector<std::byte> counting_decoder() {
  Model model = network_of("x = int64[1,n]; Cast(Equal(Unsqueeze(x, {2}), {4,0,1,2,3}), to=1)").impl().model;
  model.graph.values[model.graph.inputs[0]].name = "input_ids";
  model.graph.values[model.graph.outputs[0]].name = "logits";
  return make_network(std::move(model)).serialize();
}

TEST(C, GeneratesTokens) {
  const std::vector<std::byte> bytes = counting_decoder();
  const PlanishSource source{sizeof source, nullptr, bytes.data(), bytes.size()};
  const PlanishGeneratorOptions options{.struct_size = sizeof options, .context_length = 8};
  Owned<PlanishGenerator, planish_generator_free> generator;
  ok(planish_generator_new(&source, &options, &generator.handle));
  const auto rest = [&] {
    Ints tokens;
    for (int64_t token = 0; ok(planish_generator_next(generator, &token)), token >= 0;)
      tokens.push_back(token);
    return tokens;
  };

  const int64_t prompt[] = {0, 2}, stop = 1, two = 2, outside = 5;
  const PlanishGenerateOptions stopping{.struct_size = sizeof stopping, .stop = &stop, .stop_count = 1};
  ok(planish_generator_start(generator, prompt, 2, &stopping));
  EXPECT_EQ(rest(), (Ints{3, 4, 0}));
  EXPECT_EQ(code_of(planish_generator_start(generator, &outside, 1, nullptr)), PLANISH_ERROR_INVALID_INPUT);
  ok(planish_generator_start(generator, nullptr, 0, nullptr));
  EXPECT_EQ(rest(), (Ints{1, 2, 3}));

  ok(planish_generator_rewind(generator, 1));
  const PlanishGenerateOptions brief{.struct_size = sizeof brief, .max_tokens = &two};
  ok(planish_generator_start(generator, nullptr, 0, &brief));
  EXPECT_EQ(rest(), (Ints{1, 2}));
  Ints held(2);
  size_t count = 0;
  ok(planish_generator_tokens(generator, held.data(), held.size(), &count));
  EXPECT_EQ(count, 3U);
  EXPECT_EQ(held, (Ints{0, 1}));

  ok(planish_generator_reset(generator));
  ok(planish_generator_start(generator, prompt, 1, nullptr));
  planish_generator_cancel(generator);
  int64_t token = 0;
  EXPECT_EQ(code_of(planish_generator_next(generator, &token)), PLANISH_ERROR_CANCELLED);
  EXPECT_EQ(code_of(planish_generator_encode(generator, nullptr, 0)), PLANISH_ERROR_INVALID_INPUT);
}

TEST(C, TruncatesState) {
  const BuiltEngine engine("x = float32[n,2]; past = float32[p,2]; Concat(past, x, axis=0)");
  const PlanishNamedText pair{"x1", "y0"};
  PlanishContextOptions options{
      .struct_size = sizeof options, .state = &pair, .state_count = 1, .kv_cache_type = 99};
  OwnedContext context;
  EXPECT_EQ(code_of(planish_context_new(engine, &options, &context.handle)), PLANISH_ERROR_INVALID_OPTION);
  options.kv_cache_type = PLANISH_FLOAT32;
  ok(planish_context_new(engine, &options, &context.handle));
  run_on(context, {1, 2, 3, 4});
  ok(planish_context_truncate_state(context, 1, 0, 1));
  EXPECT_EQ(run_on(context, {5, 6}), (Floats{1, 2, 5, 6}));
}

}  // namespace
}  // namespace planish::testing
