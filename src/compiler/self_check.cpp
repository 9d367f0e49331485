#include "compiler/self_check.hpp"

#include <algorithm>
#include <set>

#include "backends/cuda/backend.hpp"
#include "base/dtype.hpp"
#include "base/log.hpp"
#include "compiler/compare.hpp"
#include "compiler/sample_inputs.hpp"
#include "passes/analysis/queries.hpp"

namespace planish {
namespace {

// The first run launches each step, the second records them, and the third replays that.
constexpr int kRuns = 3;

/// Whether a small error stays small when it is rounded to this type.
bool is_continuous(DType dtype) {
  return is_float(dtype) && element_size(dtype) > 1;
}

/// The values that a random draw, or a choice made on rounded numbers, can change altogether.
std::vector<bool> unrepeatable_values(const Graph& graph) {
  std::vector<bool> is_rounded(graph.values.size()), is_unrepeatable(graph.values.size());
  for (const ValueId id : graph.inputs) is_rounded[id] = is_float(graph.fact(id).dtype);
  const auto has_unrepeatable_body = [](const Attribute& attribute) {
    return attribute.graph && std::ranges::count(unrepeatable_values(*attribute.graph), true) > 0;
  };
  for (const Node& node : graph.nodes) {
    const auto reads = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(node.inputs, [&](ValueId id) { return id != kNoValue && marks[id]; });
    };
    const bool rounds =
        (reads(is_rounded) || node.def->has(trait::inexact)) && !node.def->has(trait::ignores_rounding);
    const auto is_discrete = [&](ValueId id) {
      return id != kNoValue && !is_continuous(graph.fact(id).dtype);
    };
    const bool chooses =
        rounds && (node.def->has(trait::discontinuous) || std::ranges::any_of(node.outputs, is_discrete));
    const bool is_spoilt = chooses || node.def->is_random || reads(is_unrepeatable) ||
                           std::ranges::any_of(node.attrs, has_unrepeatable_body);
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      is_rounded[id] = rounds;
      is_unrepeatable[id] = is_spoilt;
    }
  }
  return is_unrepeatable;
}

/// The last float values before each random draw or discrete choice. They can be compared, while what follows
/// them cannot.
std::set<ValueId> values_before_choices(const Graph& graph, const std::vector<bool>& is_unrepeatable) {
  std::vector<bool> is_eligible(graph.values.size());
  std::set<ValueId> found;
  for (const Node& node : graph.nodes) {
    bool is_spoilt = false;
    for (const ValueId id : node.outputs) {
      if (id == kNoValue) continue;
      is_spoilt = is_unrepeatable[id];
      is_eligible[id] = !is_spoilt && is_continuous(graph.fact(id).dtype);
    }
    for (const ValueId id : node.inputs) {
      if (is_spoilt && id != kNoValue && is_eligible[id]) found.insert(id);
    }
  }
  for (const ValueId id : graph.outputs) found.erase(id);
  return found;
}

/// As a share of an output's largest value. It is there to catch a wrong kernel, not to measure rounding.
double tolerance_for(const Graph& graph, const std::string& precision) {
  const auto has = [&](DType dtype) {
    return std::ranges::any_of(graph.values,
                               [=](const ValueInfo& value) { return value.fact.dtype == dtype; });
  };
  if (precision == "bf16" || has(DType::bfloat16)) return 0.25;
  return precision != "fp32" || has(DType::float16) ? 0.05 : 1e-3;
}

/// Holds the plans on both sides. They run on runners, since a context would fall back, and then pass.
class CpuComparison {
 public:
  struct Trial {
    std::vector<Value> inputs;
    RunnerOptions options;
    /// Empty until the CPU has run.
    std::vector<Value> expected{};
  };

  CpuComparison(const Engine::Impl& engine, const Network& network)
      : subject_(text("the {} engine at {}", engine.backend, engine.options.precision)) {
    Compiled source = normalised(network, engine.options);
    const auto graph = std::make_shared<Graph>(*source.graph);
    tolerance_ = tolerance_for(*graph, engine.options.precision);
    const std::vector<bool> is_unrepeatable = unrepeatable_values(*graph);
    Candidate own{engine.plan}, opened;
    for (size_t i = 0; i < graph->outputs.size(); ++i) {
      if (!is_unrepeatable[graph->outputs[i]]) own.names[i] = text("output \"{}\"", source.outputs[i].name);
    }
    for (const ValueId id : values_before_choices(*graph, is_unrepeatable)) {
      opened.names[graph->outputs.size()] = text("the inner value \"{}\"", graph->values[id].name);
      graph->outputs.push_back(id);
    }
    source.graph = graph;
    source = optimised(std::move(source), engine.options);

    const auto plan_on = [&](const Backend& backend, const BuildOptions& options) {
      return std::make_shared<const Plan>(lowered(source, options, backend, backend.native_target()).graph,
                                          &backend);
    };
    on_cpu_ = plan_on(find_backend("cpu"), {.shapes = engine.options.shapes});
    if (!own.names.empty()) candidates_.push_back(std::move(own));
    if (opened.names.empty()) return;
    BuildOptions untuned = engine.options;
    untuned.tune = false;
    opened.plan = plan_on(*engine.plan->backend(), untuned);
    candidates_.push_back(std::move(opened));
  }

  /// Returns whether the comparison was conclusive, which it is not for empty results. Throws
  /// `backend_unavailable` if they differ.
  bool passes(Trial& trial) const {
    if (candidates_.empty()) return true;
    run(on_cpu_, trial, 1, [&](Runner& runner) {
      for (size_t i = 0; i < on_cpu_->graph().outputs.size(); ++i)
        trial.expected.push_back(deep_copy(runner.output(i)));
    });
    bool has_evidence = false;
    for (const Candidate& candidate : candidates_) {
      run(candidate.plan, trial, kRuns, [&](Runner& runner) {
        for (const auto& [index, name] : candidate.names) {
          const Value& expected = trial.expected[index];
          has_evidence = has_evidence || !expected.is_tensor() || expected.tensor().size() > 0;
          const std::string mismatch = compare_values(runner.output(index), expected, tolerance_).mismatch;
          if (mismatch.empty()) continue;
          fail(ErrorCode::backend_unavailable,
               "{} of {} differs from the CPU's: {}. Disable \"{}\" to use it anyway", name, subject_,
               mismatch, cuda::kSelfCheck);
        }
      });
    }
    return has_evidence;
  }

 private:
  /// The engine's own plan, or one that also outputs the values from `values_before_choices`.
  struct Candidate {
    std::shared_ptr<const Plan> plan{};
    /// Of the outputs that count, by index.
    std::map<size_t, std::string> names{};
  };

  static void run(const std::shared_ptr<const Plan>& plan, const Trial& trial, int times,
                  FunctionRef<void(Runner&)> look) {
    Runner runner(plan, trial.options);
    for (size_t i = 0; i < trial.inputs.size(); ++i) runner.set_input(i, trial.inputs[i]);
    for (int turn = 0; turn < times; ++turn) {
      runner.run();
      look(runner);
    }
  }

  std::string subject_;
  double tolerance_ = 0;
  std::shared_ptr<const Plan> on_cpu_;
  std::vector<Candidate> candidates_;
};

}  // namespace

struct SelfCheck {
  std::atomic<bool> has_passed = false;
  std::mutex mutex;
  /// Holds the comparison until it has passed.
  std::optional<CpuComparison> comparison;
  std::optional<Error> failure;
};

void check_against_cpu(Engine::Impl& engine, FunctionRef<Network()> model) {
  if (engine.plan->accelerator() == nullptr ||
      std::ranges::count(engine.options.disable, cuda::kSelfCheck) > 0)
    return;
  CpuComparison comparison(engine, model());
  CpuComparison::Trial trial{.options = {.workspace = engine.options.workspace}};
  std::string reason = "its results are empty";
  try {
    trial.inputs = checking_memory([&] { return sample_inputs(engine.compiled, engine.options); });
    if (comparison.passes(trial)) return;
  } catch (const Error& error) {
    const bool is_samples_fault = trial.expected.empty() || error.code() == ErrorCode::workspace_exceeded;
    if (!is_samples_fault) throw;
    reason = error.what();
  }
  log_message(
      Severity::info,
      "the {} engine will be checked against the CPU in its first run, since a sample will not do: {}",
      engine.backend, reason);
  engine.pending_check = std::make_shared<SelfCheck>();
  engine.pending_check->comparison = std::move(comparison);
}

void finish_check(SelfCheck& check, Runner& runner, const RunnerOptions& options) {
  if (check.has_passed) return;
  const std::scoped_lock lock(check.mutex);
  if (check.failure) throw Error(*check.failure);
  if (!check.comparison) return;
  CpuComparison::Trial trial{runner.inputs_on_cpu(), options};
  // The CPU would expect a cache in a layout of its own.
  trial.options.carried.clear();
  try {
    if (!check.comparison->passes(trial)) return;
  } catch (const Error& error) {
    if (error.code() == ErrorCode::backend_unavailable) {
      check.failure = error;
      check.comparison.reset();
    } else if (error.code() == ErrorCode::workspace_exceeded) {
      fail(error.code(), "in \"{}\", {}", cuda::kSelfCheck, error.what());
    }
    throw;
  }
  check.comparison.reset();
  check.has_passed = true;
}

}  // namespace planish
