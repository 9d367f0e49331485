// What each format costs each layer, in time and in error.
#pragma once

#include "tools/budget/planner.hpp"

namespace planish::budget {

/// With each of the formats that is worth having. Only `probed` is tried on one group at a time; the error of
/// any other is taken to be shared among the groups in the same way.
std::vector<Group> priced_groups(Planner& planner, const Formats& offered, Precision probed, Tell tell);

}  // namespace planish::budget
