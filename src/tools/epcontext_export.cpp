// Writing EPContext models.
#include "formats/epcontext.hpp"

#include <filesystem>

#include "backends/onnxruntime/providers.hpp"
#include "base/fail.hpp"
#include "base/path.hpp"
#include "base/release.hpp"
#include "base/save.hpp"
#include "compiler/engine_file.hpp"
#include "compiler/network_impl.hpp"
#include "planish/epcontext.hpp"
#include "runtime/names.hpp"
#include "tools/export_trial.hpp"
#include "tools/tensorrt_export.hpp"

namespace planish {
namespace {

epcontext::WrapperParts parts_of(const ModelInfo& model) {
  epcontext::WrapperParts parts{.metadata = model.metadata};
  for (const TensorInfo& input : model.inputs) parts.inputs.push_back({input.name, fact_of(input)});
  for (const TensorInfo& output : model.outputs) parts.outputs.push_back({output.name, fact_of(output)});
  return parts;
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

}  // namespace

std::vector<std::byte> Engine::serialize_epcontext() const {
  return checking_memory([&] { return Rope(embedded_model(*this)).to_vector(); });
}

void Engine::save_epcontext(const std::string& path, bool embed, bool overwrite) const {
  checking_memory([&] {
    // Asked first, since the trial of the export takes time.
    std::error_code ignored;
    if (!overwrite && std::filesystem::is_regular_file(Path(path), ignored))
      fail(ErrorCode::file_exists, "{} already exists", path);
    if (std::filesystem::is_directory(Path(path), ignored))
      fail(ErrorCode::is_a_directory, "{} is a directory", path);
    if (embed) return write_file(path, embedded_model(*this).view, overwrite);
    epcontext::WrapperParts parts = parts_of(*this);
    const bool is_ours = parts.provider == kProviderName;
    const std::string name = Path(path).filename().string();
    parts.file = name + (is_ours ? ".planish" : ".engine");
    if (is_ours) prove_export(*this, parts.engine);
    const std::vector<NamedContent> files{{parts.file, Rope(parts.engine)},
                                          {name, epcontext::write_wrapper(parts)}};
    write_files(Path(path).parent_path(), files, {}, overwrite);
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
