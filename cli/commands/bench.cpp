#include <algorithm>
#include <cmath>
#include <numeric>

#include "commands/commands.hpp"
#include "describe.hpp"
#include "inputs.hpp"
#include "stopwatch.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr size_t kFewestRuns = 5;
// Every time is kept, to be sorted.
constexpr size_t kMaxRuns = 10'000'000;
constexpr double kWarmUpShare = 0.1;

struct Percentile {
  const char* name;
  double fraction;
};

constexpr Percentile kPercentiles[] = {{"min", 0}, {"p50", 0.5}, {"p90", 0.9}, {"p99", 0.99}, {"max", 1}};

/// By nearest rank.
double percentile(const std::vector<double>& sorted, double fraction) {
  const auto rank = static_cast<size_t>(std::ceil(fraction * static_cast<double>(sorted.size())));
  return sorted[std::max<size_t>(rank, 1) - 1];
}

class Bench final : public Command {
 public:
  Usage usage() override {
    Usage usage{"bench", "Measure latency and throughput"};
    settings_.declare(usage.options);
    usage.options.optional("--batch", "N,...", "Sizes for the inputs' first axis; a row for each",
                           [this](const std::string& list) {
                             batches_.clear();
                             for (const std::string& size : split(list, ',')) {
                               batches_.emplace_back(parse_integer(size, 1));
                             }
                           });
    usage.options.optional("--seconds", "TIME", "How long to measure each row; 1 by default",
                           [this](const std::string& value) { seconds_ = parse_real(value); });
    usage.options.optional("--runs", "N", "Measure exactly this many runs instead",
                           [this](const std::string& value) { runs_ = parse_integer(value, 1, kMaxRuns); });
    return usage;
  }

  Report run() override {
    const bool has_batches = batches_.front().has_value();
    if (has_batches && settings_.has_files())
      refuse("--batch makes its own inputs, and cannot go with --input");
    const Engine engine = settings_.model().open();
    Context context = engine.context(settings_.context_options());

    Table table("rrrrrrrr");
    std::vector<std::string> heading{"runs"};
    for (const auto& [name, fraction] : kPercentiles) heading.emplace_back(name);
    heading.emplace_back(has_batches ? "samples/s" : "runs/s");
    if (has_batches) heading.insert(heading.begin(), "batch");
    table.add(heading);

    std::vector<Json> rows;
    RunInputs inputs;
    for (const std::optional<int64_t> batch : batches_) {
      inputs = settings_.inputs(engine, batch);
      const std::vector<double> times = measure(context, inputs.values);
      const double rate =
          static_cast<double>(times.size()) / std::accumulate(times.begin(), times.end(), 0.0);
      const double sample_rate = rate * static_cast<double>(batch.value_or(1));
      std::vector<std::string> cells{std::to_string(times.size())};
      Json latency = Json::object();
      for (const auto& [name, fraction] : kPercentiles) {
        cells.push_back(format_seconds(percentile(times, fraction)));
        latency[name] = percentile(times, fraction);
      }
      cells.push_back(fmt::format("{:.{}f}", sample_rate, sample_rate < 100 ? 2 : 0));
      if (batch) cells.insert(cells.begin(), std::to_string(*batch));
      table.add(cells);
      rows.push_back(Json::object({{"batch", batch ? Json(*batch) : Json()},
                                   {"runs", times.size()},
                                   {"latency_seconds", latency},
                                   {"runs_per_second", rate},
                                   {"samples_per_second", batch ? Json(sample_rate) : Json()},
                                   {"workspace_bytes", context.workspace_bytes()}}));
    }
    return {fmt::format("latency on {}\n{}", machine_text(context), table.text()),
            machine_json(context, {{"random_inputs", inputs.random}, {"results", rows}})};
  }

 private:
  /// The time of each run, sorted.
  std::vector<double> measure(Context& context, const std::vector<Input>& inputs) const {
    for (const Input& input : inputs)
      context.set_input(context.engine().input_index(input.name), input.value);
    const Stopwatch warming;
    do context.run();
    while (runs_ == 0 && warming.seconds() < kWarmUpShare * seconds_);

    std::vector<double> times;
    const size_t fewest = runs_ > 0 ? runs_ : kFewestRuns;
    const size_t most = runs_ > 0 ? runs_ : kMaxRuns;
    for (double spent = 0; times.size() < fewest || (times.size() < most && spent < seconds_);) {
      const Stopwatch stopwatch;
      context.run();
      spent += times.emplace_back(stopwatch.seconds());
    }
    std::ranges::sort(times);
    return times;
  }

  RunSettings settings_;
  std::vector<std::optional<int64_t>> batches_{std::nullopt};
  double seconds_ = 1;
  size_t runs_ = 0;
};

}  // namespace

std::unique_ptr<Command> bench_command() {
  return std::make_unique<Bench>();
}

}  // namespace planish::cli
