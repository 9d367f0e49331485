// The time of each layer in each format.
#pragma once

#include "planish/profile.hpp"
#include "tools/budget/judge.hpp"
#include "tools/budget/ladder.hpp"
#include "tools/budget/layers.hpp"

namespace planish::budget {

/// The least of several runs, averaged over the typical inputs.
double seconds_per_run(Context& context, const Judge& judge);

/// The steps of the typical inputs. Their times add up to that of an average run.
std::vector<ProfileStep> timed_steps(Context& context, const Judge& judge);

/// From the steps of builds in which every layer has the same format, fp32 among them. A step that is no
/// layer's in one build, such as an activation, counts for the layer that it is fused with in another.
std::vector<Group> timed_groups(const std::vector<Layer>& layers,
                                const std::map<Precision, std::vector<ProfileStep>>& builds);

}  // namespace planish::budget
