// The time of each layer in each format.
#pragma once

#include "planish/profile.hpp"
#include "tools/budget/judge.hpp"
#include "tools/budget/ladder.hpp"
#include "tools/budget/layers.hpp"

namespace planish::budget {

/// For each context, the least time of several runs, averaged over the typical inputs. The contexts take
/// turns, so that a busy moment does not decide between them.
std::vector<double> seconds_per_run(std::span<Context* const> contexts, const Judge& judge, int turns);

/// The same for each step. The times of a context's steps add up to that of an average run.
std::map<Precision, std::vector<ProfileStep>> timed_steps(std::map<Precision, Context>& contexts,
                                                          const Judge& judge);

/// From the steps of builds in which every layer has the same format, fp32 among them. A step that is no
/// layer's in one build, such as an activation, counts for the layer that it is fused with in another.
std::vector<Group> timed_groups(const std::vector<Layer>& layers,
                                const std::map<Precision, std::vector<ProfileStep>>& builds);

}  // namespace planish::budget
