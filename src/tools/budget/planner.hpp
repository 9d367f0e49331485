// Turns a choice of formats into an engine that can be judged.
#pragma once

#include "tools/budget/judge.hpp"
#include "tools/budget/ladder.hpp"
#include "tools/budget/layers.hpp"
#include "tools/budget/search.hpp"

namespace planish::budget {

/// A format for each layer.
using Formats = std::vector<Precision>;

/// Takes a stage, and how far the work has come, from 0 to 1.
using Tell = FunctionRef<void(std::string_view, double)>;

class Planner {
 public:
  /// Runs the samples in fp32: one half to calibrate, and the other half for the judge.
  Planner(const Network& network, const std::vector<Sample>& samples, const BuildOptions& options,
          const SearchOptions& search_options);

  const std::vector<Layer>& layers() const { return layers_; }
  Context& fp32() { return fp32_; }
  const Judge& judge() const { return judge_; }
  size_t calibrated_count() const { return calibrated_.size(); }
  size_t judged_count() const { return judged_.size(); }

  /// Must come before any plan with fixed scales.
  void choose_ranges(Tell tell);

  Formats all_in(Precision precision) const;
  /// A layer that its format does not suit stays in fp32.
  BuildOptions plan_of(const Formats& formats) const;
  Context context_for(BuildOptions options) const;
  /// A quick measure, on a few of the calibration samples. It ignores the user's metric, which may not move
  /// with a small change.
  double probed_error(Context& context) const { return probe_judge_(context).error; }

 private:
  std::span<const Sample> probe_samples();

  std::function<Network(const BuildOptions&)> as_qdq_;
  ContextOptions context_options_;
  Network network_;
  BuildOptions base_;
  std::vector<Sample> calibrated_, judged_;
  Context fp32_;
  Judge judge_, probe_judge_;
  std::vector<Layer> layers_;
  Ranges ranges_;
};

/// Formats that only shrink the weights gain nothing on many rows.
bool suits(const Layer& layer, Precision precision);

void assign(Formats& formats, const Group& group, Precision precision);

}  // namespace planish::budget
