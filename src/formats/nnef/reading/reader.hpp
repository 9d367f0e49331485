#pragma once

#include "formats/archive.hpp"
#include "formats/model.hpp"

namespace planish::nnef {

/// The model in ONNX's operators. It shares the memory of the tensor files.
Model read_model(const Members& files);

}  // namespace planish::nnef
