#pragma once

#include "compiler/compile.hpp"
#include "compiler/fallback.hpp"
#include "compiler/variants.hpp"
#include "runtime/plan.hpp"

namespace planish {

class ContextPool;
struct SelfCheck;

struct Engine::Impl {
  /// With no backend, the graph runs on reference kernels.
  Impl(Compiled compiled_graph, BuildOptions build_options, const Backend* runs_on);
  /// For an external backend. `interface` has no graph.
  Impl(Compiled interface, BuildOptions build_options, const Backend& runs_on,
       std::shared_ptr<const ExternalModel> model);

  /// For a context with this many threads.
  std::shared_ptr<const Plan> plan_for(size_t threads) const {
    return external ? external->plan(threads) : plan;
  }

  Compiled compiled;
  BuildOptions options;
  std::shared_ptr<const Plan> plan;
  std::string backend = "cpu";
  std::string target;
  bool rebuilt = false;
  std::optional<PrecisionReport> precision_report;
  /// Set where another runtime does the work.
  std::shared_ptr<const ExternalModel> external;
  /// Set where the comparison with the CPU is left to the first run.
  std::shared_ptr<SelfCheck> pending_check;
  Fallback fallback;
  /// The model, for a later backend to be built from.
  std::function<Network()> network;

  /// Its file is these sections, made or read when they are wanted, and then those compiled in this process.
  std::function<std::vector<Section>()> stored_sections = [] { return std::vector<Section>(); };
  std::vector<std::pair<std::string, Compiled>> fresh_sections;

  mutable Variants variants;
  /// Set by the first `Engine` that holds this.
  mutable std::shared_ptr<ContextPool> pool;
};

/// All of a build but the search for a precision plan, whose report it may be given to keep.
Engine build_as_planned(const Network& network, const BuildOptions& options,
                        const std::optional<PrecisionReport>& precision_report = {});

/// A build on one backend, without the cache, and with no source to save.
EngineDraft compile_engine(const Network& network, const BuildOptions& options, const std::string& backend);

/// What the backend compiles for in this process.
std::string running_target(const Backend& backend, const BuildOptions& options);

inline void report(const ProgressCallback& progress, std::string_view stage, double fraction) {
  if (progress) progress({stage, fraction});
}

}  // namespace planish
