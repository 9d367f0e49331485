#include "planish/verify.hpp"

#include <algorithm>

#include "commands/commands.hpp"
#include "describe.hpp"
#include "inputs.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

std::string cause_of(const Fault& fault) {
  const std::string culprits = joined(fault.culprits, " together with ");
  switch (fault.kind) {
    case Fault::Kind::pass:
      return "the pass " + culprits;
    case Fault::Kind::lowering:
      return culprits.empty() ? "the backend, in a part that has no switch"
                              : "the backend's switch " + culprits;
    case Fault::Kind::kernel:
      return "the kernel " + culprits;
    case Fault::Kind::runtime:
      return "no optimisation: the runtime, or an operator whose results vary";
    default:
      return "this engine alone: a fresh build of its model is right";
  }
}

std::string fault_text(const Fault& fault) {
  Table table("ll");
  table.add({"cause", cause_of(fault)});
  if (fault.node) table.add({"first wrong", to_string(*fault.node)});
  if (!fault.kernels.empty()) table.add({"computed by", joined(fault.kernels)});
  if (fault.kind != Fault::Kind::kernel && !fault.culprits.empty()) {
    table.add({"try", "--disable " + fault.culprits.back()});
  }
  return table.text();
}

std::string status_of(const OutputComparison& output) {
  if (!output.mismatch.empty()) return output.mismatch;
  return output.compared > 0 ? "ok" : "nothing finite to compare";
}

std::string match_text(const std::vector<OutputComparison>& outputs) {
  const auto unproved = std::ranges::count(outputs, 0, &OutputComparison::compared);
  if (unproved == std::ssize(outputs)) return "nothing finite was compared, so nothing is proved\n";
  return fmt::format("the engine matches the reference kernels{}\n",
                     unproved > 0 ? " in the outputs that have finite values" : "");
}

Json fault_json(const Fault& fault) {
  return Json::object({{"kind", to_string(fault.kind)},
                       {"culprits", fault.culprits},
                       {"node", fault.node ? to_json(*fault.node) : Json()},
                       {"kernels", fault.kernels}});
}

class Verify final : public Command {
 public:
  Usage usage() override {
    Usage usage{"verify", "Compare the engine with the reference kernels, and find the cause of a mismatch"};
    settings_.declare(usage.options);
    usage.options.optional("--tolerance", "FRACTION",
                           "Of the values around each element; by default 1e-4, or what the precision needs",
                           [this](const std::string& value) { tolerance_ = parse_real(value); });
    return usage;
  }

  Report run() override {
    const Engine engine = settings_.model().open();
    const ContextOptions context = settings_.context_options();
    const RunInputs inputs = settings_.inputs(engine);
    const auto [outputs, fault, tolerance, reason] =
        verify(engine, inputs.values, {tolerance_, context.threads, context.seed.value()});

    Table table("lll");
    std::vector<Json> items;
    for (const OutputComparison& output : outputs) {
      const bool matches = output.mismatch.empty();
      table.add({output.name, fmt::format("error {:.2g}", output.error), status_of(output)});
      items.push_back(Json::object({{"name", output.name},
                                    {"passed", matches},
                                    {"error", output.error},
                                    {"mismatch", output.mismatch},
                                    {"compared", output.compared}}));
    }
    const std::string verdict =
        fault ? "the engine differs from the reference kernels\n" + fault_text(*fault) : match_text(outputs);
    const std::string allowance =
        reason.empty() ? "" : fmt::format("tolerance {:.2g} ({})\n", tolerance.value_or(0), reason);
    return {table.text() + allowance + verdict,
            Json::object({{"passed", !fault},
                          {"random_inputs", inputs.random},
                          {"outputs", items},
                          {"tolerance", tolerance ? Json(*tolerance) : Json()},
                          {"fault", fault ? fault_json(*fault) : Json()}}),
            !fault};
  }

 private:
  RunSettings settings_;
  std::optional<double> tolerance_;
};

}  // namespace

std::unique_ptr<Command> verify_command() {
  return std::make_unique<Verify>();
}

}  // namespace planish::cli
