#pragma once

#include "planish/inputs.hpp"
#include "planish/log.hpp"

namespace planish {

/// `read_inputs`, which logs conversions and unused arrays as `notices`.
std::vector<Input> read_files(const std::vector<TensorInfo>& inputs,
                              const std::vector<TensorInfo>& overridable_inputs,
                              const std::vector<InputFile>& files, const ImageOptions& images,
                              Severity notices);

}  // namespace planish
