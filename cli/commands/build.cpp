#include "budget.hpp"
#include "commands/commands.hpp"
#include "describe.hpp"
#include "destination.hpp"
#include "input_files.hpp"
#include "model.hpp"
#include "planish/quantize.hpp"
#include "stopwatch.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

class Build final : public Command {
 public:
  Usage usage() override {
    Usage usage{"build", "Compile a model into an engine file"};
    usage.options.required("-o,--output", "ENGINE", "The file to write", store_in(path_));
    destination_.declare(usage.options);
    model_.declare(usage.options);
    usage.options.repeated("--target", "NAME,...",
                           "What to compile for, such as avx2,neon; this machine by default",
                           [this](const std::string& list) {
                             for (const std::string& name : split(list, ',')) targets_.push_back(name);
                           });
    usage.options.optional("--samples", "PATH", "For --max-error: a folder of .npy, .npz or image files",
                           store_in(samples_));
    budget_.declare(usage.options);
    declare_image_options(usage.options, images_);
    return usage;
  }

  Report run() override {
    destination_.check(path_);
    budget_.check(destination_, path_);
    if (samples_.empty() == budget_.max_error().has_value()) refuse("--samples and --max-error go together");
    BuildOptions options = model_.build_options();
    options.targets = targets_;
    const Stopwatch stopwatch;
    show_progress({"parse", 0});
    const Network network = parse(model_.source());
    if (!samples_.empty()) options.samples = find_samples(network, samples_, images_);
    options.max_error = budget_.max_error();
    const Engine engine = build(network, options);
    engine.save(path_, destination_.may_overwrite());
    const double seconds = stopwatch.seconds();

    const std::vector targets =
        targets_.empty() || !options.optimize ? std::vector{engine.target()} : targets_;
    Report report{fmt::format("built {} for {} ({}) in {}\n{}", printable(path_), engine.backend(),
                              joined(targets), format_seconds(seconds),
                              interface_text(engine.inputs(), engine.overridable_inputs(), engine.outputs())),
                  Json::object({{"file", path_},
                                {"backend", engine.backend()},
                                {"targets", targets},
                                {"fallback_events", to_json(engine.fallback_events())},
                                {"seconds", seconds},
                                {"inputs", to_json(engine.inputs())},
                                {"overridable_inputs", to_json(engine.overridable_inputs())},
                                {"outputs", to_json(engine.outputs())}})};
    if (const auto& found = engine.precision_report()) budget_.tell_of(*found, destination_, report);
    return report;
  }

 private:
  ModelSettings model_;
  Destination destination_;
  BudgetSettings budget_;
  ImageOptions images_;
  std::string path_, samples_;
  std::vector<std::string> targets_;
};

}  // namespace

std::unique_ptr<Command> build_command() {
  return std::make_unique<Build>();
}

}  // namespace planish::cli
