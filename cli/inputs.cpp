#include "inputs.hpp"

#include <algorithm>

#include "input_files.hpp"
#include "random_values.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr int64_t kMaxThreads = 1024;

/// Chooses the shapes of the inputs that no file gives.
class Sizes {
 public:
  Sizes(const Engine& engine, const ModelSettings& model)
      : engine_(engine), declared_(model.declared_inputs()) {
    for (const auto& [name, shapes] : engine.options().shapes) set_shape(name, shapes[shapes.size() / 2]);
    for (const auto& [name, size] : model.dims()) set_dim(name, size);
    for (const auto& [name, shapes] : model.shapes()) set_shape(name, shapes[shapes.size() / 2]);
  }

  /// Axes with the same names in other inputs get the same sizes.
  void set_shape(const std::string& input, const Shape& shape) {
    shapes_[input] = shape;
    const TensorInfo& info = declared_.at(engine_.input_index(input));
    if (!info.shape || info.shape->size() != shape.size()) return;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      const std::string& symbol = (*info.shape)[axis].symbol;
      if (!symbol.empty()) symbols_[symbol] = shape[axis];
    }
  }

  void set_batch(int64_t batch) {
    bool is_possible = false;
    for (const TensorInfo& info : engine_.inputs()) {
      if (!info.shape || info.shape->empty()) continue;
      const Dimension& first = info.shape->front();
      is_possible = is_possible || !first.is_fixed() || first.size == batch;
      if (!first.symbol.empty()) set_dim(first.symbol, batch);
    }
    if (!is_possible)
      refuse(fmt::format("--batch {}: every input's first axis is fixed at another size", batch));
    batch_ = batch;
  }

  Shape shape_of(const TensorInfo& info) {
    const auto given = shapes_.find(info.name);
    if (given == shapes_.end() && !info.shape) {
      refuse(fmt::format("input \"{}\" has no known rank; give it with --input or --shape", info.name));
    }
    Shape shape = given != shapes_.end() ? given->second : Shape(info.shape->size(), -1);
    for (size_t axis = 0; info.shape && axis < std::min(shape.size(), info.shape->size()); ++axis) {
      const Dimension& dim = (*info.shape)[axis];
      if (axis == 0 && batch_ && !dim.is_fixed()) shape[axis] = *batch_;
      if (shape[axis] < 0) shape[axis] = dim.is_fixed() ? dim.size : size_of(info, axis);
    }
    return shape;
  }

  /// The dimensions that were taken to be 1.
  const std::vector<std::string>& assumed() const { return assumed_; }

 private:
  void set_dim(const std::string& name, int64_t size) {
    std::vector<std::string> known;
    for (const TensorInfo& info : engine_.inputs()) {
      for (size_t axis = 0; info.shape && axis < info.shape->size(); ++axis) {
        const std::string& symbol = (*info.shape)[axis].symbol;
        if (!symbol.empty() && std::ranges::count(known, symbol) == 0) known.push_back(symbol);
        const auto shape = shapes_.find(info.name);
        if (symbol == name && shape != shapes_.end() && axis < shape->second.size())
          shape->second[axis] = size;
      }
    }
    const auto fixed = engine_.options().dims.find(name);
    if (fixed != engine_.options().dims.end()) {
      if (fixed->second != size) refuse(fmt::format("the engine was built for {}={}", name, fixed->second));
    } else if (std::ranges::count(known, name) == 0) {
      refuse(fmt::format("there is no dimension \"{}\"; the engine's inputs have {}", name,
                         known.empty() ? "none" : joined(known)));
    }
    symbols_[name] = size;
  }

  int64_t size_of(const TensorInfo& info, size_t axis) {
    const std::string& symbol = (*info.shape)[axis].symbol;
    const auto [entry, is_new] =
        symbols_.try_emplace(symbol.empty() ? fmt::format("{}[{}]", info.name, axis) : symbol, 1);
    if (is_new) assumed_.push_back(entry->first + "=1");
    return entry->second;
  }

  const Engine& engine_;
  const std::vector<TensorInfo>& declared_;
  std::map<std::string, int64_t> symbols_;
  std::map<std::string, Shape> shapes_;
  std::optional<int64_t> batch_;
  std::vector<std::string> assumed_;
};

}  // namespace

void declare_threads(Options& options, size_t& threads) {
  options.optional("--threads", "N", "The cores available by default",
                   [&threads](const std::string& value) { threads = parse_integer(value, 0, kMaxThreads); });
}

void RunSettings::declare(Options& options) {
  model_.declare(options);
  options.repeated("-i,--input", "[NAME=]FILE", "Data from .npy, .npz or an image; random by default",
                   append_to(files_));
  options.optional("--seed", "N", "For random inputs and operators; 0 by default",
                   [this](const std::string& value) { seed_ = parse_integer(value, 0); });
  declare_threads(options, threads_);
  declare_image_options(options, images_);
}

RunInputs RunSettings::inputs(const Engine& engine, std::optional<int64_t> batch) const {
  return completed(engine, read_input_files(engine, files_, images_), batch);
}

RunInputs RunSettings::unmixed_inputs(const Engine& engine) const {
  const std::map<std::string, Value> given = read_input_files(engine, files_, images_);
  std::vector<std::string> missing;
  for (const TensorInfo& info : engine.inputs()) {
    if (!info.optional && !given.contains(info.name)) missing.push_back('"' + info.name + '"');
  }
  if (has_files() && !missing.empty()) {
    throw Error(
        ErrorCode::invalid_input,
        fmt::format(
            "no data for {} {}; give every input with --input NAME=FILE, or none to run on random data",
            missing.size() == 1 ? "input" : "inputs", joined(missing)));
  }
  return completed(engine, given, std::nullopt);
}

RunInputs RunSettings::completed(const Engine& engine, const std::map<std::string, Value>& given,
                                 std::optional<int64_t> batch) const {
  Sizes sizes(engine, model_);
  if (batch) sizes.set_batch(*batch);
  for (const auto& [name, value] : given) {
    if (value.is_tensor()) sizes.set_shape(name, value.tensor().shape());
  }

  std::vector<Input> inputs;
  std::vector<std::string> random;
  std::vector<std::string> made;
  for (const TensorInfo& info : engine.inputs()) {
    if (given.contains(info.name)) {
      inputs.emplace_back(info.name, given.at(info.name));
    } else if (!info.optional) {
      const bool is_map = info.key_dtype != DType::undefined;
      const Shape shape = is_map ? Shape{1} : sizes.shape_of(info);
      inputs.emplace_back(info.name, random_value(info, shape, seed_, inputs.size()));
      random.push_back(info.name);
      made.push_back(fmt::format("{} {}{}", info.name, to_string(info.dtype), to_string(shape)));
    }
  }
  for (const TensorInfo& info : engine.overridable_inputs()) {
    if (given.contains(info.name)) inputs.emplace_back(info.name, given.at(info.name));
  }
  if (!made.empty()) tell(Severity::info, fmt::format("random data (seed {}) for {}", seed_, joined(made)));
  if (!sizes.assumed().empty()) {
    tell(Severity::info, fmt::format("assuming {}; choose with --dim or --shape", joined(sizes.assumed())));
  }
  return {inputs, random};
}

}  // namespace planish::cli
