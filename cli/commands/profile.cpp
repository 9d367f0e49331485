#include "planish/profile.hpp"

#include "commands/commands.hpp"
#include "describe.hpp"
#include "destination.hpp"
#include "inputs.hpp"
#include "profile/views.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

class ProfileCommand final : public Command {
 public:
  Usage usage() override {
    Usage usage{"profile", "Show the time of each step, with its kernel, GFLOP/s and GB/s"};
    settings_.declare(usage.options);
    usage.options.optional("--seconds", "TIME", "How long to repeat the run; 1 by default",
                           [this](const std::string& value) { options_.seconds = parse_real(value); });
    usage.options.optional("--runs", "N", "Repeat it exactly this many times instead",
                           [this](const std::string& value) { options_.runs = parse_integer(value, 1); });
    usage.options.optional("--trace", "FILE", "Write the fastest run as a trace for Perfetto or Chrome",
                           store_in(trace_path_));
    usage.options.optional("--html", "FILE", "Write a page with a chart of the steps and a roofline plot",
                           store_in(page_path_));
    destination_.declare(usage.options);
    return usage;
  }

  Report run() override {
    if (!trace_path_.empty() && trace_path_ == page_path_) refuse("--trace and --html name the same file");
    destination_.check(trace_path_);
    destination_.check(page_path_);
    const Engine engine = settings_.model().open();
    Context context = engine.context(settings_.context_options());
    const RunInputs inputs = settings_.inputs(engine);
    const Profile result = profile(context, inputs.values, options_);
    const std::string machine = machine_text(context);
    if (!trace_path_.empty()) destination_.write(trace_path_, json_text(profile_trace(result)));
    if (!page_path_.empty()) {
      const MachineRates rates = measure_machine(settings_.context_options());
      destination_.write(page_path_, profile_page(result, rates, settings_.model().path(), machine));
    }
    Json members = profile_members(result);
    members["random_inputs"] = inputs.random;
    return {profile_text(result, machine), machine_json(context, members)};
  }

 private:
  RunSettings settings_;
  ProfileOptions options_;
  Destination destination_;
  std::string trace_path_;
  std::string page_path_;
};

}  // namespace

std::unique_ptr<Command> profile_command() {
  return std::make_unique<ProfileCommand>();
}

}  // namespace planish::cli
