#pragma once

#include "formats/epcontext.hpp"
#include "planish/engine.hpp"

namespace planish {

/// Throws `invalid_model` unless the engine has the inputs and outputs of the model around it.
void check_wrapped(const Engine& engine, const epcontext::Wrapper& wrapper, std::string_view model_name);

}  // namespace planish
