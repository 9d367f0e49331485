// Turning overridable initializers into inputs, and back.
#pragma once

#include "formats/model.hpp"

namespace planish {

/// The default of each of `model.overridable`, as a value of the graph; `kNoValue` where an edit has removed
/// it.
Ids overridable_values(const Model& model);

/// Makes these overridable initializers ordinary inputs, which follow the others in this order. Other names
/// are passed over. Returns the defaults that it took out, by name.
std::map<std::string, Tensor> make_inputs(Model& model, std::span<const std::string> names);

/// The inverse, for a model that may have been rewritten in between.
void restore_defaults(Model& model, const std::map<std::string, Tensor>& defaults);

}  // namespace planish
