// The onnx package's cases, lowered and run on the emulator, against the reference kernels.
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>

#include "backends/cuda/emulator/emulator.hpp"
#include "base/fail.hpp"
#include "compiler/compare.hpp"
#include "compiler/compile.hpp"
#include "formats/onnx/tensor_reader.hpp"
#include "runtime/runner.hpp"

namespace planish::testing {
namespace {

std::vector<Value> case_inputs(const std::filesystem::path& folder, size_t count) {
  DataFiles none(std::span<const Blob>{});
  std::vector<Value> inputs;
  for (size_t i = 0; i < count; ++i) {
    const Bytes file = read_file(folder / "test_data_set_0" / text("input_{}.pb", i));
    inputs.emplace_back(onnx::TensorReader(file, &none).dense(file.view).tensor.clone());
  }
  return inputs;
}

std::vector<Value> case_outputs(const Compiled& compiled, const Backend* backend,
                                const std::vector<Value>& inputs) {
  Runner runner(std::make_shared<const Plan>(compiled.graph, backend), {.threads = 1, .seed = 1});
  for (size_t i = 0; i < inputs.size(); ++i) runner.set_input(i, inputs[i]);
  runner.run();
  std::vector<Value> outputs;
  for (size_t i = 0; i < compiled.outputs.size(); ++i) outputs.push_back(deep_copy(runner.output(i)));
  return outputs;
}

TEST(CudaCases, AgreeWithTheReferenceKernels) {
  const char* const data = std::getenv("ONNX_BACKEND_DATA");
  if (data == nullptr) GTEST_SKIP() << "ONNX_BACKEND_DATA is not set";
  const auto is_tensor = [](const TensorInfo& info) {
    return info.kind == TensorInfo::Kind::tensor && !info.optional;
  };
  size_t launched = 0;
  for (const std::string suite : {"node", "pytorch-converted", "pytorch-operator"}) {
    for (const auto& entry : std::filesystem::directory_iterator(data + ("/" + suite))) {
      const std::string name = entry.path().filename();
      // Some are in formats that no backend reads.
      if (name.starts_with("test_image_decoder")) continue;
      SCOPED_TRACE(name);
      const Network network = parse((entry.path() / "model.onnx").string());
      if (!std::ranges::all_of(network.inputs(), is_tensor) || !check(network).empty()) continue;
      const std::vector<Value> inputs = case_inputs(entry.path(), network.inputs().size());
      const Compiled source = normalised(network, {});
      const std::vector<Value> expected = case_outputs(for_reference(source), nullptr, inputs);
      emulator::counts() = {};
      const Backend& backend = find_backend("cuda");
      const std::vector<Value> outputs =
          case_outputs(lowered(optimised(source, {}), {}, backend, "gpu"), &backend, inputs);
      for (size_t i = 0; i < expected.size(); ++i)
        EXPECT_EQ(compare_values(outputs[i], expected[i], std::nullopt).mismatch, "") << "output " << i;
      launched += emulator::counts().launches > 0 ? 1 : 0;
    }
  }
  EXPECT_GT(launched, 500);
}

}  // namespace
}  // namespace planish::testing
