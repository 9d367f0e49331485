// The rows of several requests as one batch, and back.
#pragma once

#include "api/queue/request.hpp"

namespace planish {

/// The size that all its inputs have on axis 0. It is 0 unless they are just the engine's, each once.
int64_t joinable_rows(const Engine& engine, const std::vector<Input>& inputs);

/// Whether two requests that have rows are alike in all else.
bool may_join(const Request& a, const Request& b);

std::vector<Input> joined_inputs(const Requests& requests);

/// Each has memory of its own, so that no caller can reach another's rows.
std::vector<Outputs> split_outputs(const Outputs& outputs, const Requests& requests);

}  // namespace planish
