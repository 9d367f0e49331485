// The ways to look at a profile.
#pragma once

#include "json.hpp"
#include "planish/profile.hpp"

namespace planish::cli {

/// Tables of the steps and of their totals by kernel.
std::string profile_text(const Profile& profile, const std::string& machine);

Json profile_members(const Profile& profile);

/// In the Trace Event Format, which Perfetto and chrome://tracing open.
Json profile_trace(const Profile& profile);

/// A page that needs no other file and has no script.
std::string profile_page(const Profile& profile, const MachineRates& rates, const std::string& title,
                         const std::string& machine);

}  // namespace planish::cli
