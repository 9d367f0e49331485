#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "compiler/cache.hpp"
#include "compiler/engine_file.hpp"
#include "compiler/network_impl.hpp"
#include "compiler/resident_weights.hpp"
#include "compiler/self_check.hpp"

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

EngineDraft compile_for(const Backend& backend, const Network& network, const BuildOptions& options) {
  const std::vector<std::string> targets = targets_to_compile(backend, options);
  report(options.progress, "normalise", kParsed);
  Compiled general = normalised(network, options);
  general.plugin_digest = plugin_digest(network, options);
  if (options.optimize) {
    report(options.progress, "optimise", kNormalised);
    general = optimised(std::move(general), options);
  } else {
    general = for_reference(std::move(general));
  }
  std::vector<std::pair<std::string, Compiled>> sections;
  ResidentWeights resident;
  for (const std::string& target : targets) {
    Compiled compiled = target == targets.back() ? std::exchange(general, {}) : general;
    if (options.optimize) {
      report(options.progress, "lower", kOptimised + (1 - kOptimised) * sections.size() / targets.size());
      compiled = lowered(std::move(compiled), options, backend, target);
    }
    resident.copy_in(compiled);
    sections.emplace_back(compiled_section_name(backend, target), std::move(compiled));
  }
  auto engine =
      std::make_shared<Engine::Impl>(sections.back().second, options, options.optimize ? &backend : nullptr);
  check_against_cpu(*engine, [&] { return network; });
  const bool keeps_ours =
      !options.optimize || options.targets.empty() || std::ranges::count(options.targets, targets.back()) > 0;
  if (!keeps_ours) sections.pop_back();
  engine->fresh_sections = std::move(sections);
  return engine;
}

/// As Planish infers it, so that it is the same on every backend; or, where Planish cannot, as declared.
Compiled interface_of(const Network& network, const BuildOptions& options) {
  Compiled interface{network.inputs(), network.outputs(), nullptr,
                     with_dims(network.overridable_inputs(), options.dims)};
  apply_sizes(options, interface.inputs, interface.outputs);
  try {
    interface.outputs = normalised(network, options).outputs;
  } catch (const Error& error) {
    log_message(Severity::debug, "the outputs are as the model declares them: {}", error.what());
  }
  return interface;
}

EngineDraft hand_over(const Backend& backend, const Network& network, const BuildOptions& options) {
  report(options.progress, "lower", kParsed);
  Compiled compiled = interface_of(network, options);
  auto model = backend.take_model(network.impl().model, compiled.inputs, compiled.outputs, options);
  return std::make_shared<Engine::Impl>(std::move(compiled), options, backend, std::move(model));
}

void check_sizes(const Network& network, const BuildOptions& options) {
  std::vector<TensorInfo> inputs = network.inputs();
  std::vector<TensorInfo> outputs = network.outputs();
  apply_sizes(options, inputs, outputs);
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

EngineDraft compile_engine(const Network& network, const BuildOptions& options, const std::string& backend) {
  const Backend& chosen = find_backend(backend);
  EngineDraft engine = (chosen.is_external() ? hand_over : compile_for)(chosen, network, options);
  evict_weights(network);
  return engine;
}

Engine build_as_planned(const Network& network, const BuildOptions& options,
                        const std::optional<PrecisionReport>& precision_report) {
  return checking_memory([&] {
    // What is wrong for every backend causes no fallback.
    if (std::vector<Diagnostic> problems = check_options(options); !problems.empty()) {
      throw Error(std::move(problems));
    }
    check_sizes(network, options);
    check_node_names(network, options);
    const auto build_afresh = [&] {
      const EngineDraft draft = with_first_backend(
          options, [&](const std::string& backend) { return compile_engine(network, options, backend); });
      draft->precision_report = precision_report;
      keep_source(*draft, network);
      return Engine(draft);
    };
    Engine engine = options.cache.empty() ? build_afresh() : through_cache(network, options, build_afresh);
    report(options.progress, "done", 1);
    return engine;
  });
}

Engine build(const Source& source, const BuildOptions& options) {
  report(options.progress, "parse", 0);
  return build(parse(source), options);
}

std::vector<Diagnostic> check(const Network& network, const BuildOptions& options) {
  return checking_memory([&] {
    std::vector<Diagnostic> problems = check_options(options);
    BuildOptions usable = options;
    if (!problems.empty()) {
      // Bad options must not hide what is wrong with the nodes.
      usable = {.dims = options.dims, .shapes = options.shapes};
      if (std::ranges::any_of(options.backend, is_external)) return problems;
    }
    collect_problems(problems, [&] { check_node_names(network, options); });
    const size_t before = problems.size();
    collect_problems(problems, [&] { check_sizes(network, options); });
    if (problems.size() > before) {
      usable.dims.clear();
      usable.shapes.clear();
    }
    collect_problems(problems, [&] {
      with_first_backend(usable, [&](const std::string& backend) -> EngineDraft {
        // Only another runtime can say what it takes. Our passes and lowering skip what they cannot do.
        if (is_external(backend)) return compile_engine(network, usable, backend);
        running_target(find_backend(backend), usable);
        normalised(network, usable);
        return nullptr;
      });
    });
    return problems;
  });
}

std::vector<Diagnostic> check(const Source& source, const BuildOptions& options) {
  std::vector<Diagnostic> problems;
  collect_problems(problems, [&] { problems = check(parse(source), options); });
  return problems;
}

}  // namespace planish
