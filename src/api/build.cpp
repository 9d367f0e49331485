#include <algorithm>
#include <utility>

#include "api/cache.hpp"
#include "api/engine_file.hpp"
#include "base/log.hpp"

namespace planish {
namespace {

// Rough shares of a build's time, for reports of progress.
constexpr double kParsed = 0.15;
constexpr double kNormalised = 0.3;
constexpr double kOptimised = 0.5;

/// The targets to put in the file, and last of all the one to run.
std::vector<std::string> targets_to_compile(const Backend& backend, const BuildOptions& options) {
  const std::string ours = running_target(backend, options);
  std::vector<std::string> targets;
  for (const std::string& target : backend.targets()) {
    if (options.optimize && target != ours && std::ranges::count(options.targets, target) > 0) {
      targets.push_back(target);
    }
  }
  targets.push_back(ours);
  return targets;
}

/// Leaves `general` as it was unless `last_use` is set.
EngineDraft compile_for(const Backend& backend, Compiled& general, bool last_use,
                        const BuildOptions& options) {
  const std::vector<std::string> targets = targets_to_compile(backend, options);
  std::vector<std::pair<std::string, Compiled>> sections;
  for (const std::string& target : targets) {
    Compiled compiled = last_use && target == targets.back() ? std::exchange(general, {}) : general;
    if (options.optimize) {
      report(options.progress, "lower", kOptimised + (1 - kOptimised) * sections.size() / targets.size());
      compiled = lowered(std::move(compiled), options, backend, target);
    }
    sections.emplace_back(compiled_section_name(backend, target), std::move(compiled));
  }
  auto engine =
      std::make_shared<Engine::Impl>(sections.back().second, options, options.optimize ? &backend : nullptr);
  const bool keeps_ours =
      !options.optimize || options.targets.empty() || std::ranges::count(options.targets, targets.back()) > 0;
  if (!keeps_ours) sections.pop_back();
  engine->fresh_sections = std::move(sections);
  return engine;
}

void collect_problems(std::vector<Diagnostic>& problems, FunctionRef<void()> work) {
  try {
    checking_memory(work);
  } catch (const Error& error) {
    problems.insert(problems.end(), error.diagnostics().begin(), error.diagnostics().end());
  }
}

}  // namespace

std::string running_target(const Backend& backend, const BuildOptions& options) {
  return options.optimize ? backend.native_target() : std::string(kReferenceTarget);
}

EngineDraft with_first_backend(const BuildOptions& options,
                               FunctionRef<EngineDraft(const Backend&)> attempt) {
  std::vector<FallbackEvent> events;
  std::vector<Diagnostic> causes;
  for (const std::string& name : options.backend) {
    try {
      check_precision(name, options.precision);
      EngineDraft engine = attempt(find_backend(name));
      if (!engine) return nullptr;
      for (const FallbackEvent& event : events) {
        log_message(Severity::warning, "using {} in place of {}: {}", name, event.backend, event.cause);
      }
      engine->fallback_events = std::move(events);
      return engine;
    } catch (const Error& error) {
      if (error.code() == ErrorCode::cancelled || error.code() == ErrorCode::damaged_engine) throw;
      events.push_back({name, error.code(), error.what()});
      causes.insert(causes.end(), error.diagnostics().begin(), error.diagnostics().end());
    }
  }
  throw Error(std::move(causes));
}

EngineDraft compile_engine(const Network& network, const BuildOptions& options) {
  if (std::vector<Diagnostic> problems = check_options(options); !problems.empty()) {
    throw Error(std::move(problems));
  }
  report(options.progress, "normalise", kParsed);
  Compiled general = normalised(network, options);
  if (options.optimize) {
    report(options.progress, "optimise", kNormalised);
    general = optimised(std::move(general), options);
  }
  return with_first_backend(options, [&](const Backend& backend) {
    const bool last_use =
        backend.name() == options.backend.back() && std::ranges::count(options.backend, backend.name()) == 1;
    return compile_for(backend, general, last_use, options);
  });
}

Engine build(const Network& network, const BuildOptions& options) {
  const auto build_afresh = [&] {
    const EngineDraft draft = compile_engine(network, options);
    draft->stored_sections = [network, kept = draft->options] { return source_sections(network, kept); };
    return Engine(draft);
  };
  Engine engine = checking_memory(
      [&] { return options.cache.empty() ? build_afresh() : through_cache(network, options, build_afresh); });
  report(options.progress, "done", 1);
  return engine;
}

Engine build(const Source& source, const BuildOptions& options) {
  report(options.progress, "parse", 0);
  return build(checking_memory([&] { return parse(source); }), options);
}

std::vector<Diagnostic> check(const Network& network, const BuildOptions& options) {
  std::vector<Diagnostic> problems = check_options(options);
  // Sizes that cannot be applied must not hide what is wrong with the nodes.
  BuildOptions usable;
  collect_problems(problems, [&] {
    std::vector<TensorInfo> inputs = network.inputs();
    std::vector<TensorInfo> outputs = network.outputs();
    apply_sizes(options, inputs, outputs);
    usable = options;
  });
  // Passes and lowering skip what they cannot do, so nothing after this refuses a model.
  collect_problems(problems, [&] { normalised(network, usable); });
  return problems;
}

std::vector<Diagnostic> check(const Source& source, const BuildOptions& options) {
  std::vector<Diagnostic> problems;
  collect_problems(problems, [&] { problems = check(parse(source), options); });
  return problems;
}

}  // namespace planish
