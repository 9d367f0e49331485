// The options that name files of data, and say how images become tensors.
#pragma once

#include "options.hpp"
#include "planish/engine.hpp"
#include "planish/inputs.hpp"

namespace planish::cli {

/// These take "480x640" or "224", and a list such as "1,2,3".
Take store_size_in(ImageOptions& images);
Take store_numbers_in(std::vector<double>& numbers);

/// --size, --mean, --scale, --crop and --bgr.
void declare_image_options(Options& options, ImageOptions& images);

/// Reads the values of --input, each "NAME=FILE" or "FILE", into the types that the engine's inputs have.
std::map<std::string, Value> read_input_files(const Engine& engine, const std::vector<std::string>& arguments,
                                              const ImageOptions& images);

}  // namespace planish::cli
