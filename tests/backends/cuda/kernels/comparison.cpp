#include "backends/cuda/kernels/comparison.hpp"

#include <cmath>

#include "backends/cpu/backend.hpp"
#include "backends/cuda/backend.hpp"
#include "backends/cuda/kernels/choosy_gpu.hpp"
#include "compiler/compare.hpp"
#include "ops/evaluate.hpp"
#include "runtime/runner.hpp"
#include "support/formula.hpp"

namespace planish::testing {
namespace {

/// Without the algorithm, and without a map that does what a library has left.
std::string names_of(const std::vector<StepReport>& steps) {
  std::string names;
  for (const StepReport& step : steps) {
    const std::string kernel =
        step.kernel.starts_with("cu") ? "library" : step.kernel.substr(0, step.kernel.find(','));
    names += (names.empty() ? "" : " ") + kernel + (step.device == Device::cpu ? "*" : "");
  }
  return names;
}

}  // namespace

const Backend& gpu_backend() {
  static const auto kBackend = cuda::make_backend(cpu::backend(), []() -> cuda::Gpu& {
    static ChoosyGpu gpu(cuda::open_gpu());
    return gpu;
  });
  return *kBackend;
}

Comparison compare_with_reference(const std::string& formula, const Setting& setting) try {
  const Graph graph = parse_formula(formula);
  const auto lowered = std::make_shared<Graph>(graph);
  gpu_backend().lower(*lowered, setting.options);
  Runner runner(std::make_shared<const Plan>(lowered, &gpu_backend()), {.threads = 1});
  std::vector<StepReport> steps;
  // The arena grows between two runs at batch 1, of which the second replays a recording.
  for (const int64_t batch : {1, 1, 3, 1, 0}) {
    std::vector<Value> inputs = random_inputs(graph, batch);
    if (Tensor& first = inputs[0].tensor(); setting.has_special_values && first.size() > 8) {
      const std::array specials{NAN, INFINITY, -INFINITY, 1e30F, -200.0F, 0.0F};
      for (size_t i = 0; i < specials.size(); ++i)
        first.data<float>()[i * first.size() / specials.size()] = specials[i];
    }
    const std::vector<Value> expected = Interpreter().run(graph, inputs);
    for (size_t i = 0; i < inputs.size(); ++i) runner.set_input(i, inputs[i]);
    runner.set_report(batch == 3 ? &steps : nullptr);
    runner.run();
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = compare_values(runner.output(i), expected[i], setting.tolerance).mismatch;
      if (!mismatch.empty()) return {text("output {} at batch {}: {}", i, batch, mismatch), names_of(steps)};
    }
  }
  return {"", names_of(steps)};
} catch (const Error& error) {
  return {error.what(), ""};
}

void check(const Case& test, const Setting& setting) {
  SCOPED_TRACE(text("{} at {}", test.formula, setting.options.precision.usual));
  const auto [mismatch, steps] = compare_with_reference(test.formula, setting);
  ASSERT_EQ(mismatch, "") << steps;
  if (test.steps.empty()) {
    EXPECT_EQ(steps.find('*'), std::string::npos) << steps;
  } else if (setting.options.precision.usual == Precision::fp32 && setting.options.disabled.empty()) {
    EXPECT_EQ(steps, test.steps);
  }
}

// Rounding the inputs of a sum moves it by a few steps of their type.
void check_all(const std::vector<Case>& cases) {
  for (const Case& test : cases) {
    check(test);
    check(test, {{.precision = {Precision::tf32}}, 0x1p-7});
    check(test, {{.precision = {Precision::fp16}}, 0x1p-7});
    check(test, {{.precision = {Precision::bf16}}, 0x1p-4});
  }
}

void CudaSteps::SetUp() try { cuda::open_gpu(); } catch (const Error& error) {
  if (std::getenv("PLANISH_TEST_GPU") != nullptr) throw;
  GTEST_SKIP() << error.what();
}

void CudaSteps::TearDown() {
  ChoosyGpu::accepts = nullptr;
  ChoosyGpu::tamper = nullptr;
}

}  // namespace planish::testing
