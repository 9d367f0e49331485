#pragma once

#include "base/file.hpp"

namespace planish::ort {

/// The engine that the TensorRT provider left in its cache folder, if the profile of a run shows that it
/// stands for the whole model. Otherwise throws `invalid_model`, or `invalid_input` for a file that is no
/// profile.
Bytes profiled_engine(const std::string& folder, const std::string& profile_path);

}  // namespace planish::ort
