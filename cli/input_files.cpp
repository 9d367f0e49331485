#include "input_files.hpp"

#include <filesystem>

#include "planish/path.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

/// Names and paths may both hold '=', so it is the longest name that fits. Null for a bare path.
const TensorInfo* named_by(const Engine& engine, const std::string& argument) {
  const TensorInfo* best = nullptr;
  for (size_t i = 0; i < engine.inputs().size() + engine.overridable_inputs().size(); ++i) {
    const TensorInfo& info = engine.input(i);
    if (!argument.starts_with(info.name + "=")) continue;
    if (best == nullptr || info.name.size() > best->name.size()) best = &info;
  }
  std::error_code unreadable;
  const size_t sign = argument.find('=');
  if (best != nullptr || sign == std::string::npos || std::filesystem::exists(Path(argument), unreadable))
    return best;
  return &engine.input(engine.input_index(argument.substr(0, sign)));
}

}  // namespace

Take store_size_in(ImageOptions& images) {
  return [&images](const std::string& value) {
    const std::vector<std::string> sizes = split(value, 'x');
    if (sizes.size() > 2) refuse(fmt::format("expected a size such as 480x640, got \"{}\"", value));
    images.height = parse_integer(sizes.front(), 1);
    images.width = parse_integer(sizes.back(), 1);
  };
}

Take store_numbers_in(std::vector<double>& numbers) {
  return [&numbers](const std::string& list) {
    numbers.clear();
    for (const std::string& item : split(list, ',')) numbers.push_back(parse_real(item));
  };
}

void declare_image_options(Options& options, ImageOptions& images) {
  options.optional("--size", "HEIGHTxWIDTH", "For images; by default the input's, or else their own",
                   store_size_in(images));
  options.optional("--mean", "M[,M,M]", "A pixel, from 0 to 255, becomes (pixel - M) / S; 0 by default",
                   store_numbers_in(images.mean));
  options.optional("--scale", "S[,S,S]", "255 by default, or 1 for an input of integers",
                   store_numbers_in(images.scale));
  options.flag("--crop", "Cut an image's sides off rather than stretch it",
               [&images] { images.crop = true; });
  options.flag("--bgr", "Blue is an image's first channel", [&images] { images.bgr = true; });
}

std::map<std::string, Value> read_input_files(const Engine& engine, const std::vector<std::string>& arguments,
                                              const ImageOptions& images) {
  std::vector<InputFile> files;
  for (const std::string& argument : arguments) {
    const TensorInfo* info = named_by(engine, argument);
    const std::string path = info != nullptr ? argument.substr(info->name.size() + 1) : argument;
    files.push_back({path == "-" ? "/dev/stdin" : path, info != nullptr ? info->name : ""});
  }
  std::map<std::string, Value> values;
  for (const Input& input : read_inputs(engine, files, images)) values[input.name] = input.value;
  return values;
}

}  // namespace planish::cli
