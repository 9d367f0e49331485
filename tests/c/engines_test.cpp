#include <cstdlib>

#include "base/convert.hpp"
#include "formats/overridable.hpp"
#include "ops/builder.hpp"
#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/handles.hpp"

namespace planish::testing {
namespace {

constexpr std::string_view kDoubler = "x = float32[n,2]; x + x";

TEST(C, DescribesModelsAndEngines) {
  const ModelFile model(kDoubler);
  Owned<const PlanishModelInfo, planish_model_info_free> info;
  ok(planish_inspect(&model.source, &info.handle));
  EXPECT_STREQ(info.handle->format, "onnx");
  ASSERT_EQ(info.handle->opset_count, 1U);
  EXPECT_EQ(info.handle->opsets[0].value, parse(model.bytes).impl().model.opsets.at(""));
  const PlanishTensorInfo& x = *info.handle->signature->inputs[0];
  EXPECT_STREQ(x.name, "x0");
  EXPECT_EQ(Shape(x.shape, x.shape + x.rank), (Shape{-1, 2}));
  EXPECT_STREQ(x.symbols[0], "n");

  const PlanishNamedShape shape{"x0", 2, {3, 2}};
  const PlanishBuildOptions options{
      .struct_size = sizeof options, .flags = PLANISH_BUILD_NO_OPTIMIZE, .shapes = &shape, .shape_count = 1};
  OwnedEngine engine;
  ok(planish_build(&model.source, &options, &engine.handle));
  EXPECT_STREQ(planish_engine_info(engine)->target, "reference");
  EXPECT_EQ(planish_engine_info(engine)->signature->outputs[0]->shape[0], 3);
  size_t index = 9;
  ok(planish_engine_output_index(engine, "y0", &index));
  EXPECT_EQ(index, 0U);
  EXPECT_EQ(code_of(planish_engine_input_index(engine, "y0", &index)), PLANISH_ERROR_INVALID_INPUT);
}

TEST(C, AnInputWithADefaultMayBeSetAndUnset) {
  Model model = network_of("x = float32[n,2]; gain = float32[1]; x * gain").impl().model;
  restore_defaults(model, {{"x1", scalar_tensor(2.0, DType::float32).reshaped({1})}});
  const std::vector<std::byte> bytes = make_network(std::move(model)).serialize();
  const PlanishSource source{sizeof source, nullptr, bytes.data(), bytes.size()};
  OwnedEngine engine;
  ok(planish_build(&source, nullptr, &engine.handle));
  const PlanishSignature& signature = *planish_engine_info(engine)->signature;
  ASSERT_EQ(signature.overridable_input_count, 1U);
  size_t index = 0;
  ok(planish_engine_input_index(engine, signature.overridable_inputs[0]->name, &index));
  EXPECT_EQ(index, signature.input_count);

  OwnedContext context;
  ok(planish_context_new(engine, nullptr, &context.handle));
  const float ten = 10;
  const PlanishTensor gain{.dtype = PLANISH_FLOAT32, .rank = 1, .shape = {1}, .data = &ten};
  ok(planish_context_set_input(context, index, &gain));
  EXPECT_EQ(run_on(context, {1, 2}), (Floats{10, 20}));
  ok(planish_context_set_input(context, index, nullptr));
  EXPECT_EQ(run_on(context, {1, 2}), (Floats{2, 4}));
}

TEST(C, RunsWithoutWaiting) {
  using Ending = std::pair<int32_t, Floats>;
  const PlanishCompletion done = [](void* user, PlanishError* error, const PlanishValue* outputs) {
    Ending ending{code_of(error), outputs != nullptr ? floats_of(outputs->items[0]->tensor) : Floats()};
    planish_value_free(outputs);
    std::promise<Ending>(std::move(*static_cast<std::promise<Ending>*>(user))).set_value(std::move(ending));
  };
  std::promise<Ending> good, bad;
  std::future<Ending> result = good.get_future(), failure = bad.get_future();
  Owned<PlanishRun, planish_run_free> run;
  {
    const BuiltEngine engine(kDoubler);
    const Floats values{1, 2};
    const PlanishTensor input = pairs(values);
    const PlanishRunOptions options{.struct_size = sizeof options, .threads = 1};
    ok(planish_engine_run_async(engine, &input, 1, &options, done, &good, &run.handle));
    ok(planish_engine_run_async(engine, nullptr, 0, nullptr, done, &bad, nullptr));
    EXPECT_EQ(code_of(planish_engine_run_async(engine, &input, 1, nullptr, nullptr, nullptr, nullptr)),
              PLANISH_ERROR_INVALID_INPUT);
  }
  EXPECT_EQ(result.get(), (Ending{PLANISH_OK, {2, 4}}));
  EXPECT_EQ(failure.get().first, PLANISH_ERROR_INVALID_INPUT);
  planish_run_cancel(run);
}

TEST(C, SavesLoadsAndLogs) {
  const ModelFile model(kDoubler);
  const char* const elsewhere = build(model.bytes).target() == "neon" ? "avx2" : "neon";
  const PlanishBuildOptions options{.struct_size = sizeof options, .targets = &elsewhere, .target_count = 1};
  OwnedEngine engine;
  ok(planish_build(&model.source, &options, &engine.handle));
  const TemporaryFolder folder;
  ok(planish_engine_save(engine, (folder / "e").c_str(), 0));
  EXPECT_EQ(code_of(planish_engine_save(engine, (folder / "e").c_str(), PLANISH_SAVE_NO_OVERWRITE)),
            PLANISH_ERROR_FILE_EXISTS);

  Owned<const PlanishBytes, planish_bytes_free> bytes;
  ok(planish_engine_serialize(engine, &bytes.handle));
  const PlanishSource file{sizeof file, nullptr, bytes.handle->data, bytes.handle->size};
  engine.free();
  PlanishLoadOptions loading{sizeof loading, PLANISH_LOAD_NO_REBUILD};
  EXPECT_EQ(code_of(planish_load(&file, &loading, &engine.handle)), PLANISH_ERROR_INCOMPATIBLE_ENGINE);

  std::string log;
  const auto sink = [](void* user, int32_t, const char* line) { *static_cast<std::string*>(user) += line; };
  ok(planish_set_log_sink(sink, &log, PLANISH_LOG_WARNING));
  for (const uint64_t flags : {PLANISH_LOAD_IGNORE_COMPILED, 0}) {
    loading.flags = flags;
    engine.free();
    EXPECT_EQ(code_of(planish_load(&file, &loading, &engine.handle)), PLANISH_OK);
    EXPECT_EQ(log.find("rebuilt") != std::string::npos, flags == 0);
  }
  ok(planish_set_log_sink(nullptr, nullptr, 0));
  EXPECT_TRUE(planish_engine_info(engine)->was_rebuilt);

  OwnedContext context;
  ok(planish_context_new(engine, nullptr, &context.handle));
  engine.free();
  bytes.free();
  EXPECT_EQ(run_on(context, {1, 2}), (Floats{2, 4}));
}

TEST(C, AnErrorListsEveryProblem) {
  const ModelFile model("a = float32[n]; b = float32[m]; a + b");
  const PlanishNamedInt dims[] = {{"n", 2}, {"m", 3}};
  const PlanishBuildOptions options{
      .struct_size = sizeof options, .dims = dims, .dim_count = 2, .precision = "fp7"};
  OwnedError error;
  error.handle = planish_check(&model.source, &options);
  EXPECT_EQ(planish_error_code(error), PLANISH_ERROR_INVALID_OPTION);
  EXPECT_EQ(planish_error_diagnostic(error, 0)->node_index, -1);
  const PlanishDiagnostic& second = *planish_error_diagnostic(error, 1);
  EXPECT_STREQ(second.op, "Add");
  EXPECT_NE(std::string(planish_error_message(error)).find(second.message), std::string::npos);
  EXPECT_EQ(planish_error_diagnostic(error, 2), nullptr);
  ok(planish_check(&model.source, nullptr));
}

TEST(C, OptionsMayBeOlderOrNewer) {
  const ModelFile model(kDoubler);
  struct {
    PlanishBuildOptions known;
    uint64_t added;
  } options{{.precision = "nonsense"}, 0};
  const auto outcome = [&](size_t size) {
    options.known.struct_size = size;
    OwnedEngine engine;
    return code_of(planish_build(&model.source, &options.known, &engine.handle));
  };
  EXPECT_EQ(outcome(offsetof(PlanishBuildOptions, precision)), PLANISH_OK);
  EXPECT_EQ(outcome(sizeof options.known), PLANISH_ERROR_INVALID_OPTION);
  options.known.precision = nullptr;
  EXPECT_EQ(outcome(sizeof options), PLANISH_OK);
  for (const size_t size : {size_t{0}, size_t{9}, SIZE_MAX})
    EXPECT_EQ(outcome(size), PLANISH_ERROR_INVALID_OPTION);
  options.added = 1;
  EXPECT_EQ(outcome(sizeof options), PLANISH_ERROR_INVALID_OPTION);
  options.known.flags = uint64_t{1} << 40;
  EXPECT_EQ(outcome(sizeof options.known), PLANISH_ERROR_INVALID_OPTION);
}

TEST(C, ProgressCanStopABuildAndNoExceptionEscapes) {
  const ModelFile model(kDoubler);
  PlanishBuildOptions options{.struct_size = sizeof options};
  auto* engine = reinterpret_cast<PlanishEngine*>(&options);
  options.progress = [](void*, const char* stage, double) -> int32_t {
    return stage == std::string("lower");
  };
  EXPECT_EQ(code_of(planish_build(&model.source, &options, &engine)), PLANISH_ERROR_CANCELLED);
  EXPECT_EQ(engine, nullptr);
  options.progress = [](void*, const char*, double) -> int32_t { throw 1; };
  EXPECT_EQ(code_of(planish_build(&model.source, &options, &engine)), PLANISH_ERROR_INTERNAL);
}

TEST(C, MistakesAreErrors) {
  const BuiltEngine engine(kDoubler);
  OwnedContext context;
  ok(planish_context_new(engine, nullptr, &context.handle));
  const Floats x{1, 2};
  const auto with = [&](const auto& change) {
    PlanishTensor tensor = pairs(x);
    change(tensor);
    return planish_context_set_input(context, 0, &tensor);
  };
  const PlanishAllocator empty{};
  const PlanishContextOptions options{.struct_size = sizeof options, .allocator = &empty};
  PlanishEngine* no_engine = nullptr;
  PlanishContext* no_context = nullptr;
  PlanishTensor tensor{};
  for (PlanishError* error : {
           planish_build(nullptr, nullptr, &no_engine),
           planish_context_new(nullptr, nullptr, &no_context),
           planish_context_new(engine, nullptr, nullptr),
           planish_context_new(engine, &options, &no_context),
           planish_context_run(nullptr, nullptr),
           planish_context_run(context, nullptr),
           planish_context_prepare(context, nullptr, 1),
           planish_context_set_input(context, 0, nullptr),
           planish_context_output(context, 7, &tensor),
           planish_context_get_state(context, &tensor, 0),
           planish_engine_save(engine, nullptr, 0),
           planish_load_plugin(nullptr),
           planish_register_plugin(nullptr),
           with([](PlanishTensor& t) { t.dtype = 256 + PLANISH_FLOAT32; }),
           with([](PlanishTensor& t) { t.device = 256; }),
           with([](PlanishTensor& t) { t.shape[0] = -1; }),
           with([](PlanishTensor& t) { t.data = nullptr; }),
       }) {
    EXPECT_EQ(code_of(error), PLANISH_ERROR_INVALID_INPUT);
  }
  EXPECT_EQ(code_of(with([](PlanishTensor& t) { t.rank = 17; })), PLANISH_ERROR_LIMIT_EXCEEDED);
  EXPECT_EQ(run_on(context, x), (Floats{2, 4}));
}

TEST(C, StateStringsAndTimeouts) {
  const BuiltEngine engine(
      "x = float32[n,2]; h = float32[n,2]; s = x + h; s + s, s, Cast(Cast(s, to=6), to=8)");
  const PlanishNamedText state{"x1", "y1"};
  const PlanishContextOptions options{.struct_size = sizeof options, .state = &state, .state_count = 1};
  OwnedContext context;
  ok(planish_context_new(engine, &options, &context.handle));
  run_on(context, {1, 20});
  PlanishTensor saved[2];
  ok(planish_context_get_state(context, saved, 2));
  EXPECT_EQ(saved[0].dtype, 0);
  EXPECT_EQ(run_on(context, {1, 1}), (Floats{4, 42}));
  ok(planish_context_set_state(context, saved, 2));
  EXPECT_EQ(run_on(context, {0, 0}), (Floats{2, 40}));

  PlanishTensor words;
  ok(planish_context_output(context, 2, &words));
  const PlanishBytes second = static_cast<const PlanishBytes*>(words.data)[1];
  EXPECT_EQ(std::string(second.data, second.size), "20");
  const BuiltEngine reader("x = string[n,2]; Cast(x, to=1)");
  OwnedContext reading;
  ok(planish_context_new(reader, nullptr, &reading.handle));
  ok(planish_context_set_input(reading, 0, &words));

  ok(planish_context_reset_state(context));
  EXPECT_EQ(run_on(context, {1, 1}), (Floats{2, 2}));
  ok(planish_context_run(reading, nullptr));
  ok(planish_context_output(reading, 0, &words));
  EXPECT_EQ(floats_of(words), (Floats{1, 20}));
  const PlanishRunOptions hurried{sizeof hurried, 1e-300};
  EXPECT_EQ(code_of(planish_context_run(context, &hurried)), PLANISH_ERROR_TIMEOUT);
}

TEST(C, TellsOfFallbacks) {
  const ModelFile model(kDoubler);
  const char* const backends[] = {"onnxruntime:NoSuchExecutionProvider", "cpu"};
  const PlanishBuildOptions options{.struct_size = sizeof options, .backends = backends, .backend_count = 2};
  OwnedEngine engine;
  ok(planish_build(&model.source, &options, &engine.handle));
  Owned<const PlanishFallbacks, planish_fallbacks_free> passed, none;
  ok(planish_engine_fallbacks(engine, &passed.handle));
  engine.free();
  EXPECT_STREQ(passed.handle->backend, "cpu");
  ASSERT_EQ(passed.handle->event_count, 1U);
  EXPECT_STREQ(passed.handle->events[0]->backend, backends[0]);
  EXPECT_EQ(passed.handle->events[0]->code, PLANISH_ERROR_BACKEND_UNAVAILABLE);
  EXPECT_NE(std::string(passed.handle->events[0]->cause).find("ONNX Runtime"), std::string::npos);

  ok(planish_engine_fallbacks(BuiltEngine(kDoubler), &none.handle));
  EXPECT_EQ(none.handle->event_count, 0U);
}

TEST(C, AClassifiersMapsOutlastTheirContext) {
  Graph graph;
  Builder builder(graph);
  const ValueId x = builder.add_input(parse_formula(kDoubler).values.front().fact, "x");
  graph.outputs = {builder.op("Neg", {x}),
                   builder.op("ai.onnx.ml::ZipMap", {x},
                              {{"classlabels_strings", std::vector<std::string>{"cat", "dog"}}})};
  graph.values[graph.outputs[0]].name = "negated";
  graph.values[graph.outputs[1]].name = "maps";
  const std::vector<std::byte> file = make_network({.graph = graph, .ir_version = 10}).serialize();
  const PlanishSource source{.struct_size = sizeof source, .bytes = file.data(), .byte_count = file.size()};
  OwnedEngine engine;
  OwnedContext context;
  ok(planish_build(&source, nullptr, &engine.handle));
  ok(planish_context_new(engine, nullptr, &context.handle));

  const Floats rows{1, 2, 3, 4};
  PlanishTensor tensor = pairs(rows);
  Owned<const PlanishValue, planish_value_free> negated, maps;
  EXPECT_NE(code_of(planish_context_take_output(context, 0, &negated.handle)), PLANISH_OK);
  ok(planish_context_set_input(context, 0, &tensor));
  ok(planish_context_run(context, nullptr));
  EXPECT_EQ(code_of(planish_context_output(context, 1, &tensor)), PLANISH_ERROR_INVALID_INPUT);
  EXPECT_EQ(code_of(planish_context_take_output(context, 2, &maps.handle)), PLANISH_ERROR_INVALID_INPUT);
  ok(planish_context_take_output(context, 0, &negated.handle));
  ok(planish_context_take_output(context, 1, &maps.handle));
  run_on(context, {5, 6, 7, 8});
  context.free();

  EXPECT_EQ(negated.handle->kind, PLANISH_KIND_TENSOR);
  EXPECT_EQ(floats_of(negated.handle->tensor), (Floats{-1, -2, -3, -4}));
  EXPECT_EQ(maps.handle->kind, PLANISH_KIND_SEQUENCE);
  ASSERT_EQ(maps.handle->item_count, 2U);
  const PlanishValue& second = *maps.handle->items[1];
  EXPECT_EQ(second.kind, PLANISH_KIND_MAP);
  EXPECT_EQ(floats_of(second.tensor), (Floats{3, 4}));
  const PlanishBytes label = static_cast<const PlanishBytes*>(second.keys.data)[1];
  EXPECT_EQ(std::string(label.data, label.size), "dog");
}

TEST(C, RefusesABadValueAndForgetsInputsWhenCleared) {
  const BuiltEngine engine("x = float32[n,2]; Neg(x)");
  OwnedContext context;
  ok(planish_context_new(engine, nullptr, &context.handle));
  PlanishValue endless{.kind = PLANISH_KIND_SEQUENCE, .item_count = 1};
  EXPECT_EQ(code_of(planish_context_set_input_value(context, 0, &endless)), PLANISH_ERROR_INVALID_INPUT);
  const PlanishValue* const itself = &endless;
  endless.items = &itself;
  EXPECT_EQ(code_of(planish_context_set_input_value(context, 0, &endless)), PLANISH_ERROR_LIMIT_EXCEEDED);

  Floats x{1, 2};
  const PlanishValue value{.kind = PLANISH_KIND_TENSOR, .tensor = pairs(x)};
  ok(planish_context_set_input_value(context, 0, &value));
  x[0] = 5;
  ok(planish_context_run(context, nullptr));
  PlanishTensor y;
  ok(planish_context_output(context, 0, &y));
  EXPECT_EQ(floats_of(y), (Floats{-1, -2}));
  ok(planish_context_clear(context));
  EXPECT_EQ(code_of(planish_context_run(context, nullptr)), PLANISH_ERROR_INVALID_INPUT);
}

TEST(C, RunsOnTheHostsThreadsAndMemoryAndAllocatesNothing) {
  const BuiltEngine engine("x = float32[n,2]; Tanh(x + x) + x");
  CountingExecutor executor;
  size_t held = 0;
  const PlanishAllocator allocator{[](void* user, size_t bytes, size_t alignment) {
                                     *static_cast<size_t*>(user) += bytes;
                                     return testing::allocate_aligned(bytes, alignment);
                                   },
                                   [](void* user, void* memory, size_t bytes) {
                                     *static_cast<size_t*>(user) -= bytes;
                                     testing::free_aligned(memory);
                                   },
                                   &held};
  const PlanishContextOptions options{
      .struct_size = sizeof options, .executor = &executor.table, .allocator = &allocator};
  OwnedContext context;
  ok(planish_context_new(engine, &options, &context.handle));
  const Floats x(1 << 19, 100);
  const PlanishNamedShape shape{"x0", 2, {1 << 18, 2}};
  ok(planish_context_prepare(context, &shape, 1));
  EXPECT_GT(held, 0U);
  Floats y(x.size());
  ok(planish_context_set_output(context, 0, y.data(), y.size() * sizeof(float), PLANISH_DEVICE_CPU));
  run_on(context, x);

  const size_t before = allocation_count();
  PlanishTensor tensor = pairs(x);
  ok(planish_context_set_input(context, 0, &tensor));
  ok(planish_context_run(context, nullptr));
  ok(planish_context_output(context, 0, &tensor));
  EXPECT_EQ(allocation_count(), before);
  EXPECT_EQ(tensor.data, y.data());
  EXPECT_EQ(y, Floats(x.size(), 101));
  EXPECT_GT(executor.tasks, 0U);

  ok(planish_context_set_output(context, 0, nullptr, 0, PLANISH_DEVICE_CPU));
  ok(planish_context_run(context, nullptr));
  Owned<const PlanishValue, planish_value_free> taken;
  ok(planish_context_take_output(context, 0, &taken.handle));
  context.free();
  EXPECT_EQ(floats_of(taken.handle->tensor), y);
  taken.free();
  EXPECT_EQ(held, 0U);
}

}  // namespace
}  // namespace planish::testing
