// The options that name files of data, and say how images become tensors.
#pragma once

#include "options.hpp"
#include "planish/engine.hpp"
#include "planish/inputs.hpp"

namespace planish::cli {

/// --size, --mean, --scale, --crop and --bgr.
void declare_image_options(Options& options, ImageOptions& images);

/// Reads the values of --input, each "NAME=FILE" or "FILE", into the types that the engine's inputs have.
std::map<std::string, Value> read_input_files(const Engine& engine, const std::vector<std::string>& arguments,
                                              const ImageOptions& images);

}  // namespace planish::cli
