#pragma once

#include "base/file.hpp"
#include "base/function_ref.hpp"
#include "planish/engine.hpp"

namespace planish {

/// Nothing unless the engine runs on TensorRT. Otherwise has the model built again, runs that once on
/// `inputs`, and gives the plan. Throws unless that stands for the whole model, at every shape that the
/// options allow for.
std::optional<Bytes> tensorrt_plan(const Engine& engine, FunctionRef<std::vector<Input>()> inputs);

}  // namespace planish
