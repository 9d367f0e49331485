#include "tools/export_trial.hpp"

#include <array>

#include "base/convert.hpp"
#include "base/log.hpp"
#include "compiler/compare.hpp"
#include "formats/source.hpp"

namespace planish {
namespace {

// Nothing says which sizes a model accepts on its open axes. These suit most, in order of cost.
constexpr std::array<int64_t, 3> kTrialSizes{1, 32, 224};
// Made-up data can send a loop round for ever.
constexpr double kTrialSeconds = 60;

/// Zeros and ones, which are valid as indices and as masks too.
Tensor trial_tensor(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (dtype == DType::string) return tensor;
  Tensor bits(DType::uint8, shape);
  for (size_t i = 0; uint8_t& bit : bits.values<uint8_t>()) bit = i++ % 3 == 2 ? 0 : 1;
  convert(bits, tensor);
  return tensor;
}

Shape trial_shape(const TensorInfo& input, const BuildOptions& options, int64_t open_size) {
  if (const auto given = options.shapes.find(input.name); given != options.shapes.end()) {
    return given->second.front();
  }
  if (!input.shape) return {1};
  Shape shape;
  for (const Dimension& dim : *input.shape)
    shape.push_back(dim.is_fixed() ? dim.size : shape.empty() ? 1 : open_size);
  return shape;
}

}  // namespace

std::vector<Input> trial_inputs(const Engine& engine, int64_t open_size) {
  std::vector<Input> inputs;
  for (const TensorInfo& input : engine.inputs()) {
    if (input.optional) continue;
    const Shape shape = trial_shape(input, engine.options(), open_size);
    Value value = trial_tensor(input.dtype, shape);
    if (input.key_dtype != DType::undefined)
      value = Value::map(trial_tensor(input.key_dtype, shape), value.tensor());
    if (input.kind == TensorInfo::Kind::sequence || input.kind == TensorInfo::Kind::map_sequence)
      value = Value::sequence({value});
    inputs.emplace_back(input.name, value);
  }
  return inputs;
}

void prove_export(const Engine& engine, const Bytes& file) {
  const Engine reloaded = load(source_of(file));
  std::string obstacle;
  for (const int64_t open_size : kTrialSizes) {
    std::vector<Input> inputs;
    Outputs expected;
    try {
      inputs = trial_inputs(engine, open_size);
      expected = engine.context({.seed = 0}).run(inputs, {.timeout = kTrialSeconds});
    } catch (const Error& error) {
      obstacle = error.what();
      if (error.code() == ErrorCode::timeout) break;
      continue;
    }
    const Outputs actual = reloaded.context({.seed = 0}).run(inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      const std::string mismatch = compare_values(actual.value(i), expected.value(i), std::nullopt).mismatch;
      if (mismatch.empty()) continue;
      fail(ErrorCode::run_failed,
           "the export was not written, since its output \"{}\" is not the engine's: {}",
           engine.outputs()[i].name, mismatch);
    }
    return;
  }
  log_message(Severity::warning,
              "the export was reloaded but not compared, since the engine does not run on made-up inputs "
              "(build it with shapes that it accepts): {}",
              obstacle);
}

}  // namespace planish
