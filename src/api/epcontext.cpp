// Writing EPContext models.
#include "api/epcontext.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include "api/compare.hpp"
#include "api/engine_file.hpp"
#include "api/names.hpp"
#include "api/network_impl.hpp"
#include "api/tensorrt_export.hpp"
#include "backends/onnxruntime/providers.hpp"
#include "base/convert.hpp"
#include "base/log.hpp"
#include "base/release.hpp"
#include "planish/epcontext.hpp"

namespace planish {
namespace {

// Nothing says which sizes a model accepts on its open axes. These suit most, in order of cost.
constexpr std::array<int64_t, 3> kTrialSizes{1, 32, 224};
// Made-up data can send a loop round for ever.
constexpr double kTrialSeconds = 60;

epcontext::WrapperParts parts_of(const ModelInfo& model) {
  epcontext::WrapperParts parts{.metadata = model.metadata};
  for (const TensorInfo& input : model.inputs) parts.inputs.push_back({input.name, fact_of(input)});
  for (const TensorInfo& output : model.outputs) parts.outputs.push_back({output.name, fact_of(output)});
  return parts;
}

Source source_of(const Bytes& bytes) {
  return {std::as_bytes(std::span(bytes.view)), bytes.owner};
}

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

/// Reloads the bytes that are about to be written, and runs them beside the engine.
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

/// The engine's file, or TensorRT's plan, with the interface to show round it.
epcontext::WrapperParts parts_of(const Engine& engine) {
  const Bytes file = engine_file(engine.impl()).join();
  ModelInfo model = inspect(source_of(file));
  // What a file declares of an output is only a hint, but ONNX wants a rank even where none can be inferred.
  for (size_t i = 0; i < model.outputs.size(); ++i) {
    if (engine.outputs()[i].shape) model.outputs[i] = engine.outputs()[i];
  }
  epcontext::WrapperParts parts = parts_of(model);
  if (const std::optional<Bytes> plan = tensorrt_plan(engine, [&] { return trial_inputs(engine, 1); })) {
    parts.provider = ort::kTensorRtProvider;
    parts.engine = *plan;
    return parts;
  }
  parts.provider = kProviderName;
  parts.sdk_version = kVersion;
  parts.engine = file;
  return parts;
}

Bytes embedded_model(const Engine& engine) {
  const epcontext::WrapperParts parts = parts_of(engine);
  Bytes model = epcontext::write_wrapper(parts).join();
  if (parts.provider == kProviderName) prove_export(engine, model);
  return model;
}

std::vector<std::string> names_of(const std::vector<TensorInfo>& infos) {
  std::vector<std::string> names;
  for (const TensorInfo& info : infos) names.push_back(info.name);
  return names;
}

}  // namespace

void check_wrapped(const Engine& engine, const epcontext::Wrapper& wrapper, std::string_view model_name) {
  const auto check = [&](std::string_view role, const auto& outer, const std::vector<TensorInfo>& inner) {
    if (outer == names_of(inner)) return;
    fail(ErrorCode::invalid_model, "{} has the {} {}, but its engine has {}", model_name, role,
         quoted_list(outer), quoted_list(names_of(inner)));
  };
  check("inputs", wrapper.inputs, engine.inputs());
  check("outputs", wrapper.outputs, engine.outputs());
}

std::vector<std::byte> Engine::serialize_epcontext() const {
  return checking_memory([&] { return Rope(embedded_model(*this)).to_vector(); });
}

void Engine::save_epcontext(const std::string& path, bool embed, bool overwrite) const {
  // Asked first, so that no engine is written beside a model that is to stay.
  std::error_code ignored;
  if (!overwrite && std::filesystem::is_regular_file(path, ignored)) {
    fail(ErrorCode::file_exists, "{} already exists", path);
  }
  if (std::filesystem::is_directory(path, ignored))
    fail(ErrorCode::is_a_directory, "{} is a directory", path);
  checking_memory([&] {
    if (embed) return write_file(path, embedded_model(*this).view, overwrite);
    epcontext::WrapperParts parts = parts_of(*this);
    const bool is_ours = parts.provider == kProviderName;
    const std::string engine_path = path + (is_ours ? ".planish" : ".engine");
    parts.file = std::filesystem::path(engine_path).filename().string();
    if (is_ours) prove_export(*this, parts.engine);
    // The engine comes first, so that the model never appears without it.
    write_file(engine_path, parts.engine.view, overwrite);
    write_file(path, epcontext::write_wrapper(parts).pieces(), overwrite);
  });
}

std::vector<std::byte> wrap_engine(const Source& model, std::span<const std::byte> engine,
                                   std::string_view provider, const InspectOptions& options) {
  if (engine.empty()) fail(ErrorCode::empty_file, "the engine to wrap is empty");
  if (provider.empty()) fail(ErrorCode::invalid_option, "the provider that runs the engine needs a name");
  return checking_memory([&] {
    epcontext::WrapperParts parts = parts_of(inspect(model, options));
    parts.provider = provider;
    parts.engine = {as_text(engine)};
    return epcontext::write_wrapper(parts).to_vector();
  });
}

}  // namespace planish
