// The drawings of the profile's page, as SVG. Each mark links to its step's row, and has a tooltip.
#pragma once

#include "planish/profile.hpp"

namespace planish::cli {

/// The style class that gives a step the colour of its kernel; `totals` are from `totals_by_kernel`.
std::string colour_class(const ProfileStep& step, const std::vector<ProfileStep>& totals);

/// A bar for each step, in the order in which they run.
std::string time_chart(const Profile& profile, const std::vector<ProfileStep>& totals);

/// Each step's rate against its arithmetic per byte, under what the machine can do.
std::string roofline_chart(const Profile& profile, const std::vector<ProfileStep>& totals,
                           const MachineRates& rates);

}  // namespace planish::cli
