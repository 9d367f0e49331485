#include "model.hpp"

#include "planish/epcontext.hpp"
#include "terminal.hpp"

namespace planish::cli {

void ModelSettings::declare_source(Options& options) {
  options.required("MODEL", "", "A model or an engine; - is standard input", store_in(path_));
  options.repeated("--dim", "NAME=SIZE", "The size of a symbolic dimension",
                   [this](const std::string& value) {
                     const auto [name, size] = parse_assignment(value);
                     dims_[name] = parse_integer(size, 0);
                   });
}

void ModelSettings::declare(Options& options) {
  declare_source(options);
  options.repeated(
      "--shape", "INPUT=SHAPE", "One shape, 1x3x224x224; or least, usual and most, 1x8,4x8,32x8",
      [this](const std::string& value) {
        const auto [name, list] = parse_assignment(value);
        std::vector<Shape>& shapes = shapes_[name] = {};
        for (const std::string& shape : split(list, ',')) shapes.push_back(parse_shape(shape));
        if (shapes.size() != 1 && shapes.size() != 3) {
          refuse(fmt::format("expected one shape such as 1x3x224x224, or three, got \"{}\"", list));
        }
      });
  declare_build(options);
}

void ModelSettings::declare_build(Options& options) {
  options.optional("--precision", "NAME", "fp32, the default; int16, bf16, fp16, or on a GPU tf32",
                   [this](const std::string& name) {
                     changes_.emplace_back([name](BuildOptions& build) { build.precision = name; });
                   });
  options.repeated("--keep-fp32", "NODE", "A node that stays in fp32, or a pattern such as '/head/*'",
                   [this](const std::string& name) {
                     changes_.emplace_back([name](BuildOptions& build) { build.keep_fp32.push_back(name); });
                   });
  options.flag("--tune", "Time a GPU's algorithms, and keep the quickest",
               [this] { changes_.emplace_back([](BuildOptions& build) { build.tune = true; }); });
  options.optional("--backend", "NAME,...", "One, or an order of fallback; cpu by default",
                   [this](const std::string& list) {
                     changes_.emplace_back([list](BuildOptions& build) { build.backend = split(list, ','); });
                   });
  options.optional(
      "--workspace", "SIZE", "The cap on working memory, such as 512M; 4G by default",
      [this](const std::string& size) {
        changes_.emplace_back([cap = parse_bytes(size)](BuildOptions& build) { build.workspace = cap; });
      });
  options.repeated("--disable", "NAME,...", "Switch optimisations off", [this](const std::string& list) {
    for (const std::string& name : split(list, ',')) {
      changes_.emplace_back([name](BuildOptions& build) { build.disable.push_back(name); });
    }
  });
  options.flag("--no-optimize", "No rewrites, and reference kernels only",
               [this] { changes_.emplace_back([](BuildOptions& build) { build.optimize = false; }); });
  options.flag("--ignore-compiled",
               "Build an engine afresh from the model inside; for a file that is not trusted",
               [this] { use_compiled_ = false; });
  options.optional("--cache", "DIR", "A folder of engines to reuse and add to", store_in(cache_));
}

ModelSettings ModelSettings::with_path(const std::string& path) const {
  ModelSettings other = *this;
  other.path_ = path;
  return other;
}

Source ModelSettings::source() const {
  return path_ == "-" ? "/dev/stdin" : path_;
}

BuildOptions ModelSettings::changed(BuildOptions options) const {
  for (const Change& change : changes_) change(options);
  options.cache = cache_;
  options.progress = show_progress;
  return options;
}

BuildOptions ModelSettings::build_options() const {
  return changed({.dims = dims_, .shapes = shapes_});
}

Engine ModelSettings::open() {
  const Source opened = source();
  const ModelInfo info = inspect(opened);
  declared_inputs_ = info.inputs;
  declared_inputs_.insert(declared_inputs_.end(), info.overridable_inputs.begin(),
                          info.overridable_inputs.end());
  const bool wraps_ours = info.ep_contexts.size() == 1 && info.ep_contexts.front().provider == kProviderName;
  if (info.format != Format::engine && !wraps_ours) return build(opened, build_options());
  Engine engine = load(opened, {.progress = show_progress, .use_compiled = use_compiled_});
  if (changes_.empty()) return engine;
  tell(Severity::info, "building the engine's model again, with the options given");
  return build(opened, changed(engine.options()));
}

}  // namespace planish::cli
