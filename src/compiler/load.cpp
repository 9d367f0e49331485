#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "compiler/engine_file.hpp"
#include "compiler/self_check.hpp"
#include "formats/epcontext.hpp"
#include "ops/registry.hpp"
#include "runtime/names.hpp"

namespace planish {
namespace {

void check_plugins(const SavedOptions& options, const std::string& engine_name) {
  std::vector<Diagnostic> missing;
  for (const auto& [domain, name] : options.plugins) {
    if (find_newest_operator(domain, name) != nullptr) continue;
    missing.push_back({ErrorCode::missing_plugin,
                       text("the engine {} needs the plugin that gives the operator {}; load that first",
                            engine_name, qualified_name(domain, name))});
  }
  if (!missing.empty()) throw Error(std::move(missing));
}

/// A file that is not trusted does not get to raise the cap on its own memory, nor to choose another runtime,
/// which has none of our checks and would run whatever plan an EPContext node holds.
void distrust(BuildOptions& options, const std::string& engine_name) {
  options.workspace = std::min(options.workspace, BuildOptions().workspace);
  if (std::erase_if(options.backend, is_external) == 0) return;
  const std::string problem =
      text("the engine {} is not trusted, so it may not use ONNX Runtime", engine_name);
  if (options.backend.empty()) {
    fail(ErrorCode::incompatible_engine, "{}; build from it, and name a backend", problem);
  }
  log_message(Severity::warning, "{}", problem);
}

EngineDraft rebuild(const EngineFile& file, BuildOptions options, const std::string& backend) {
  for (const std::string& name : unknown_switches(options)) {
    log_message(Severity::warning, "the engine disables \"{}\", which this release lacks", name);
    std::erase(options.disable, name);
  }
  const std::vector<std::string> targets = std::exchange(options.targets, {});
  EngineDraft engine = compile_engine(file.network(), options, backend);
  engine->options.targets = targets;
  engine->rebuilt = true;
  return engine;
}

std::vector<std::string> names_of(const std::vector<TensorInfo>& infos) {
  std::vector<std::string> names;
  for (const TensorInfo& info : infos) names.push_back(info.name);
  return names;
}

/// An EPContext model must show the interface of the engine inside it.
void check_wrapped(const Engine& engine, const epcontext::Wrapper& wrapper, std::string_view model_name) {
  const auto check = [&](std::string_view role, const auto& outer, const std::vector<TensorInfo>& inner) {
    if (outer == names_of(inner)) return;
    fail(ErrorCode::invalid_model, "{} has the {} {}, but its engine has {}", model_name, role,
         quoted_list(outer), quoted_list(names_of(inner)));
  };
  check("inputs", wrapper.inputs, engine.inputs());
  check("outputs", wrapper.outputs, engine.outputs());
}

Engine load_engine(const OpenSource& source, const LoadOptions& options) {
  const EngineFile file(source);
  SavedOptions saved = file.options();
  check_plugins(saved, source.name());
  saved.build.progress = options.progress;
  if (!options.use_compiled) distrust(saved.build, source.name());
  bool is_stale = false;
  const EngineDraft engine = with_first_backend(saved.build, [&](const std::string& name) {
    if (is_external(name)) return compile_engine(file.network(), saved.build, name);
    if (!options.use_compiled) return rebuild(file, saved.build, name);
    const Backend& backend = find_backend(name);
    auto compiled = file.compiled(backend, running_target(backend, saved.build), options);
    is_stale = is_stale || (compiled && !compiled->plugin_digest.empty() &&
                            compiled->plugin_digest != plugin_digest(file.network(), saved.build));
    if (compiled && !is_stale) {
      auto loaded = std::make_shared<Engine::Impl>(std::move(*compiled), saved.build,
                                                   saved.build.optimize ? &backend : nullptr);
      check_against_cpu(*loaded, [&] { return file.network(); });
      return loaded;
    }
    const std::string problem = text("the engine {} was compiled for {}", source.name(),
                                     is_stale ? "another version of a plugin" : "another machine or release");
    if (!options.rebuild) fail(ErrorCode::incompatible_engine, "{}, and may not be rebuilt", problem);
    EngineDraft rebuilt = rebuild(file, saved.build, name);
    log_message(Severity::warning, "{}, so it has been rebuilt; save it again to load it quickly", problem);
    return rebuilt;
  });
  // The engine holds on to the file rather than its contents. Checksums tell if it is written over later.
  const EngineFile kept = file.retained();
  engine->precision_report = saved.precision_report;
  engine->network = [kept] { return kept.network(); };
  engine->stored_sections = [kept, with_compiled = options.use_compiled && !is_stale] {
    return kept.lasting_sections(with_compiled);
  };
  report(options.progress, "done", 1);
  return Engine(engine);
}

}  // namespace

Engine load(const Source& source, const LoadOptions& options) {
  if (!options.use_compiled && !options.rebuild) {
    fail(ErrorCode::invalid_option, "an engine whose compiled sections are ignored has to be rebuilt");
  }
  report(options.progress, "read", 0);
  return checking_memory([&] {
    const OpenSource opened(source);
    if (opened.format() == Format::engine) return load_engine(opened, options);
    if (const auto wrapper = epcontext::open_wrapper(opened, opened.map().view)) {
      Engine engine = load_engine(wrapper->engine, options);
      check_wrapped(engine, *wrapper, opened.name());
      return engine;
    }
    if (!options.rebuild) {
      fail(ErrorCode::incompatible_engine, "{} is a model and not an engine; build it first", opened.name());
    }
    return build(source, {.progress = options.progress});
  });
}

}  // namespace planish
