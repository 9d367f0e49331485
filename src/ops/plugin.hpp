#pragma once

#include "graph/operator.hpp"
#include "planish/plugin.h"

namespace planish {

/// An operator whose shape rule and kernel call the plugin's, which must outlive it. Its names must not be
/// null.
OpDef plugin_operator(const PlanishPluginOperator& entry);

bool is_plugin(const OpDef& def);

}  // namespace planish
