#include "tools/bisect.hpp"

#include <algorithm>
#include <utility>

#include "base/log.hpp"
#include "compiler/compare.hpp"
#include "ops/evaluate.hpp"
#include "runtime/runner.hpp"

namespace planish {
namespace {

using Names = std::vector<std::string>;

bool has(const Names& names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

Names without(Names names, const Names& unwanted) {
  std::erase_if(names, [&](const std::string& name) { return has(unwanted, name); });
  return names;
}

/// A count, above `good` and up to `bad`, that fails although one less does not.
size_t first_failing(size_t good, size_t bad, FunctionRef<bool(size_t)> fails) {
  while (bad - good > 1) {
    const size_t middle = good + (bad - good) / 2;
    (fails(middle) ? bad : good) = middle;
  }
  return bad;
}

/// Given that all together fail, a few that do, in their order. One may only make the pattern that another
/// gets wrong, so each round finds the last that is needed and looks for the rest before it.
Names fewest_failing(Names candidates, FunctionRef<bool(const Names&)> fails) {
  Names needed;
  while (!candidates.empty() && !fails(needed)) {
    const size_t count = first_failing(0, candidates.size(), [&](size_t length) {
      Names trial(candidates.begin(), candidates.begin() + length);
      trial.insert(trial.end(), needed.begin(), needed.end());
      return fails(trial);
    });
    needed.insert(needed.begin(), candidates[count - 1]);
    candidates.resize(count - 1);
  }
  return needed;
}

/// The first nodes, with all that the rest would read from them as outputs. Those have the model's own
/// layout, whatever a backend does inside, and fusions before the cut still happen.
Compiled first_nodes(Compiled model, size_t count) {
  const auto graph = std::make_shared<Graph>(*model.graph);
  std::vector<bool> is_needed(graph->values.size());
  const auto need = [&](const Ids& ids) {
    for (const ValueId id : ids) {
      if (id != kNoValue) is_needed[id] = true;
    }
  };
  need(std::exchange(graph->outputs, {}));
  for (; graph->nodes.size() > count; graph->nodes.pop_back()) need(graph->nodes.back().inputs);
  for (const Node& node : graph->nodes) {
    for (const ValueId id : node.outputs) {
      if (id != kNoValue && is_needed[id]) graph->outputs.push_back(id);
    }
  }
  remove_unused(*graph);
  model.graph = graph;
  return model;
}

/// What is switched on in one build.
struct Setting {
  Names passes;
  Names switches{};
  /// If set, other fast kernels give way to reference kernels, where their nodes have any.
  std::optional<Names> kernels{};
  /// Otherwise the graph is interpreted after the passes.
  bool uses_runtime = false;
};

/// A fast kernel that was bound, and a source node that it works for.
struct KernelUse {
  std::string kernel;
  std::shared_ptr<const Origin> origin;
};

/// A backend that withholds some kernels and records the others.
class WatchedBackend final : public Backend {
 public:
  WatchedBackend(const Backend* inner, const std::optional<Names>& allowed, std::vector<KernelUse>& uses)
      : inner_(inner), allowed_(allowed), uses_(uses) {}

  std::string_view name() const override { return inner_->name(); }
  Names targets() const override { return inner_->targets(); }
  std::string native_target() const override { return inner_->native_target(); }
  Names switches() const override { return inner_->switches(); }
  void lower(Graph& graph, const LowerOptions& options) const override { inner_->lower(graph, options); }
  std::shared_ptr<Accelerator> open_accelerator() const override { return inner_->open_accelerator(); }

  Call bind(const BindRequest& request) const override {
    Call call = inner_->bind(request);
    if (!call.run && call.output_offsets.empty()) return call;
    if (request.node.def->run != nullptr && allowed_ && !has(*allowed_, call.kernel)) return {};
    uses_.push_back({call.kernel, request.node.origin});
    for (const auto& origin : request.node.absorbed) uses_.push_back({call.kernel, origin});
    return call;
  }

 private:
  const Backend* inner_;
  const std::optional<Names>& allowed_;
  std::vector<KernelUse>& uses_;
};

/// A graph and its right answers, to be built in many ways.
class Experiment {
 public:
  Experiment(const Suspects& suspects, Compiled model, const std::vector<Value>& inputs,
             const VerifyOptions& options)
      : suspects_(suspects),
        model_(std::move(model)),
        inputs_(inputs),
        options_(options),
        expected_(Interpreter(options.seed).run(*model_.graph, inputs)) {}

  /// Empty if the build is right.
  std::string mismatch(const Setting& setting) {
    std::vector<Value> outputs;
    try {
      outputs = run(setting);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::out_of_memory) throw;
      return text("it fails: {}", error.what());
    }
    for (size_t i = expected_.size(); i-- > 0;) {
      const std::string found =
          compare_values(outputs[i], expected_[i], options_.tolerance, ErrorScale::local).mismatch;
      const std::string& name = model_.graph->values[model_.graph->outputs[i]].name;
      if (!found.empty()) return name.empty() ? found : text("in \"{}\", {}", name, found);
    }
    return {};
  }

  bool fails(const Setting& setting) { return !mismatch(setting).empty(); }

  /// The fast kernels of the last build: all, or those that work for one source node.
  Names kernels(const Origin* origin = nullptr) const {
    Names names;
    for (const KernelUse& use : uses_) {
      if ((origin == nullptr || use.origin.get() == origin) && !has(names, use.kernel))
        names.push_back(use.kernel);
    }
    return names;
  }

 private:
  std::vector<Value> run(const Setting& setting) {
    uses_.clear();
    const Backend* const backend = suspects_.backend;
    BuildOptions build = suspects_.options;
    build.disable = without(suspects_.passes, setting.passes);
    for (std::string& name : without(backend != nullptr ? backend->switches() : Names(), setting.switches)) {
      build.disable.push_back(std::move(name));
    }
    Compiled compiled = suspects_.optimise(model_, build);
    if (!setting.uses_runtime) return Interpreter(options_.seed).run(*compiled.graph, inputs_);

    if (backend != nullptr) compiled = lowered(std::move(compiled), build, *backend, suspects_.target);
    const WatchedBackend watched(backend, setting.kernels, uses_);
    Runner runner(std::make_shared<const Plan>(compiled.graph, backend != nullptr ? &watched : nullptr),
                  {.threads = options_.threads, .workspace = build.workspace, .seed = options_.seed});
    for (size_t i = 0; i < inputs_.size(); ++i) runner.set_input(i, inputs_[i]);
    runner.run();
    std::vector<Value> outputs;
    for (size_t i = 0; i < expected_.size(); ++i) outputs.push_back(runner.take_output(i));
    return outputs;
  }

  const Suspects& suspects_;
  Compiled model_;
  const std::vector<Value>& inputs_;
  const VerifyOptions& options_;
  std::vector<Value> expected_;
  std::vector<KernelUse> uses_;
};

/// Cuts the setting down to what goes wrong, and says what that is.
Fault narrow(Experiment& whole, Setting& setting, bool has_backend) {
  if (!whole.fails(setting)) return {Fault::Kind::engine};
  const Names kernels = whole.kernels();

  if (whole.fails({setting.passes})) {
    setting = {fewest_failing(setting.passes, [&](const Names& passes) { return whole.fails({passes}); })};
    return {setting.passes.empty() ? Fault::Kind::runtime : Fault::Kind::pass, setting.passes};
  }
  if (!has_backend) return {Fault::Kind::runtime};

  const Names culprits = fewest_failing(kernels, [&](const Names& allowed) {
    return whole.fails({setting.passes, setting.switches, allowed, true});
  });
  setting.kernels = culprits;
  if (!culprits.empty()) return {Fault::Kind::kernel, culprits};

  setting.switches = fewest_failing(setting.switches, [&](const Names& switches) {
    return whole.fails({setting.passes, switches, setting.kernels, true});
  });
  return {Fault::Kind::lowering, setting.switches};
}

}  // namespace

Fault find_fault(const Suspects& suspects, const std::vector<Value>& inputs, const VerifyOptions& options) {
  Setting setting{without(suspects.passes, suspects.options.disable), {}, {}, true};
  if (suspects.backend != nullptr)
    setting.switches = without(suspects.backend->switches(), suspects.options.disable);
  Experiment whole(suspects, suspects.model, inputs, options);
  Fault fault = narrow(whole, setting, suspects.backend != nullptr);
  const std::deque<Node>& nodes = suspects.model.graph->nodes;
  if (fault.kind == Fault::Kind::engine || nodes.empty()) return fault;

  log_message(Severity::info, "looking for the first node that goes wrong");
  const auto up_to = [&](size_t count) {
    return Experiment(suspects, first_nodes(suspects.model, count), inputs, options);
  };
  const size_t count =
      first_failing(0, nodes.size(), [&](size_t length) { return up_to(length).fails(setting); });
  Experiment shortest = up_to(count);
  const std::string mismatch = shortest.mismatch(setting);
  if (mismatch.empty()) return fault;
  const Node& node = nodes[count - 1];
  fault.node = diagnose(node, ErrorCode::internal, mismatch);
  fault.kernels = shortest.kernels(node.origin.get());
  return fault;
}

}  // namespace planish
