#include "vision/pipeline.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "compiler/compile.hpp"
#include "compiler/network_impl.hpp"

namespace planish::vision {
namespace {

using Metadata = std::map<std::string, std::string>;

const std::string kKeyPrefix = "planish.vision.";
const std::string kTaskKey = kKeyPrefix + "task", kLabelsKey = kKeyPrefix + "labels";
// The other inputs that a model may have.
constexpr std::string_view kSizesInput = "orig_target_sizes", kMaskInput = "pixel_mask";

std::vector<TensorInfo> sized_inputs(const Network& network, const BuildOptions& build) {
  std::vector<TensorInfo> inputs = network.inputs(), outputs = network.outputs();
  fix_dims(build.dims, inputs, outputs);
  for (TensorInfo& input : inputs) {
    const auto shapes = build.shapes.find(input.name);
    if (shapes != build.shapes.end() && shapes->second.size() == 1)
      input = describe(input.name, Fact::tensor(input.dtype, to_dims(shapes->second.front())));
  }
  return inputs;
}

const TensorInfo& picture_input(const std::vector<TensorInfo>& inputs) {
  const auto is_picture = [](const TensorInfo& input) {
    return input.name != kSizesInput && input.name != kMaskInput;
  };
  if (const auto count = std::ranges::count_if(inputs, is_picture); count != 1)
    fail(ErrorCode::invalid_model,
         "the model has {} inputs besides {} and {}; it must have one, for pictures", count, kSizesInput,
         kMaskInput);
  return *std::ranges::find_if(inputs, is_picture);
}

Term other_input(const TensorInfo& input, const Geometry& geometry, int64_t batch) {
  Sketch& sketch = *geometry.input.sketch;
  const Term size = cast(geometry.input, DType::int64);
  // With the input's own width and height, the boxes are in its pixels, as those of other families are.
  if (input.name == kSizesInput)
    return cast(op("Expand", {gather(size, sketch.ints({1, 0})), sketch.ints({batch, 2})}), input.dtype);
  const bool is_fixed =
      input.shape && input.shape->size() == 3 && (*input.shape)[1].is_fixed() && (*input.shape)[2].is_fixed();
  const Term sides = is_fixed ? sketch.ints({(*input.shape)[1].size, (*input.shape)[2].size}) : size;
  return op("Expand", {sketch.scalar(1, input.dtype), concat({sketch.ints({batch}), sides})});
}

std::vector<std::string> stored_labels(const Metadata& metadata) try {
  return nlohmann::json::parse(metadata.contains(kLabelsKey) ? metadata.at(kLabelsKey) : "[]");
} catch (const nlohmann::json::exception& error) {
  fail(ErrorCode::invalid_model, "the metadata {} is no list of names: {}", kLabelsKey, error.what());
}

Network with_metadata(const Network& network, const std::string& task, const std::vector<std::string>& labels,
                      const std::vector<Setting>& settings) {
  Model model = network.impl().model;
  model.metadata[kTaskKey] = task;
  model.metadata[kLabelsKey] =
      nlohmann::json(labels).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  for (const Setting& setting : settings) model.metadata[kKeyPrefix + setting.name] = setting.value;
  return make_network(std::move(model));
}

void check_saved(Metadata metadata, const std::string& task, const ModelOptions& options,
                 const std::vector<Setting>& settings) {
  if (metadata[kTaskKey] != task)
    fail(ErrorCode::invalid_model, "the model is a saved {}, not a {}", metadata[kTaskKey], task);
  constexpr std::string_view kAdvice = "to change that, start from the original model";
  for (const Setting& setting : settings) {
    const std::string& saved = metadata[kKeyPrefix + setting.name];
    if (setting.is_given && setting.value != saved)
      fail(ErrorCode::invalid_option, "this {} was saved with {} \"{}\"; {}", task, setting.name, saved,
           kAdvice);
  }
  if (options.height != 0 || options.width != 0 || !options.fit.empty() || !options.mean.empty() ||
      !options.scale.empty() || options.bgr || !options.labels.empty())
    fail(ErrorCode::invalid_option, "this {} was saved with its preparation of pictures and its labels; {}",
         task, kAdvice);
}

}  // namespace

BareModel::BareModel(Network network, const std::string& folder, const BuildOptions& build,
                     const ModelOptions& options)
    : network_(std::move(network)),
      options_(options),
      description_(describe_model(network_.metadata(), folder)),
      inputs_(sized_inputs(network_, build)),
      image_(picture_input(inputs_)) {
  if (!options.labels.empty()) description_.labels = options.labels;
  const Preparation trial = adapted(usual_preparation(Family::yolo, description_), options, image_);
  usual_size_ = trial.crop ? trial.crop : trial.size;
  // Files often declare the sizes of their outputs wrongly, or not at all.
  const auto [height, width] = usual_size_;
  const Shape shape = image_.has_channels_last ? Shape{image_.batch, height, width, image_.channels}
                                               : Shape{image_.batch, image_.channels, height, width};
  const std::shared_ptr<const Graph> graph = normalised(network_, {.shapes = {{image_.name, {shape}}}}).graph;
  for (size_t i = 0; i < graph->outputs.size(); ++i) {
    const Fact& fact = graph->fact(graph->outputs[i]);
    const std::vector<Dimension> declared = network_.outputs()[i].shape.value_or(std::vector<Dimension>());
    ModelOutput& output = outputs_.emplace_back(ModelOutput{i, network_.outputs()[i].name, fact.dtype});
    for (const Dim& dim : fact.shape.value_or(Dims(declared.size()))) {
      const size_t axis = output.shape.size();
      output.shape.push_back(dim.is_constant()        ? dim.value()
                             : axis < declared.size() ? declared[axis].size
                                                      : -1);
    }
  }
}

Network BareModel::surrounded(const Preparation& usual,
                              FunctionRef<void(const std::vector<Term>&, const Geometry&)> finish) const {
  const Preparation preparation = adapted(usual, options_, image_);
  Sketch before("prepare");
  const Term image = image_in(before);
  std::vector<std::pair<std::string, std::string>> connections;
  for (const TensorInfo& input : inputs_) {
    // A plan of precision knows the value by the input's name.
    connections.emplace_back(input.name == "image" ? "prepared image" : input.name, input.name);
    before.output(connections.back().first,
                  input.name == image_.name ? prepared(image, preparation, image_)
                                            : other_input(input, Geometry(image, preparation), image_.batch));
  }
  const Network head = before.network().compose(network_, connections);

  Sketch after("decode");
  std::vector<Term> outputs;
  connections.clear();
  for (const ModelOutput& output : outputs_) {
    connections.emplace_back(head.outputs()[output.index].name, text("model output {}", output.index));
    outputs.push_back(after.input(connections.back().second, output.dtype));
  }
  finish(outputs, Geometry(image_in(after), preparation));
  return head.compose(after.network(), connections);
}

std::shared_ptr<Pipeline::Impl> Pipeline::Impl::open(const Source& source, const std::string& task,
                                                     const ModelOptions& options,
                                                     const std::vector<Setting>& settings,
                                                     FunctionRef<Network(const BareModel&)> compose) {
  return checking_memory([&] {
    const OpenSource opened(source);
    const Network network = parse(source);
    std::optional<Engine> stored;
    if (opened.format() == Format::engine && !options.build) stored = load(source);
    BuildOptions build_options = stored ? stored->options() : options.build.value_or(BuildOptions());
    if (network.metadata().contains(kTaskKey)) {
      check_saved(network.metadata(), task, options, settings);
      return std::make_shared<Impl>(network, stored ? *stored : build(network, build_options),
                                    options.threads);
    }
    stored.reset();
    const BareModel model(network, opened.data_folder(), build_options, options);
    const Network whole = with_metadata(compose(model), task, model.description().labels, settings);
    build_options.dims.clear(), build_options.shapes.clear();
    return std::make_shared<Impl>(whole, build(whole, build_options), options.threads);
  });
}

Pipeline::Impl::Impl(Network its_network, Engine its_engine, size_t threads)
    : network(std::move(its_network)),
      engine(std::move(its_engine)),
      labels(stored_labels(network.metadata())),
      context_(engine.context({.threads = threads})) {}

Outputs Pipeline::Impl::run(const TensorView& pixels) {
  if (pixels.dtype() != DType::uint8 || pixels.rank() != 3 || pixels.shape()[2] != 3 || pixels.size() == 0)
    fail(ErrorCode::invalid_input, "a picture is RGB, as uint8[height,width,3] and not empty; this is {}{}",
         pixels.dtype(), to_string(pixels.shape()));
  const std::scoped_lock lock(mutex_);
  return context_.run({{"image", pixels}});
}

std::vector<std::string> Pipeline::Impl::labels_of(const Tensor& classes) const {
  std::vector<std::string> names;
  for (const int64_t number : classes.values<int64_t>())
    names.push_back(number >= 0 && number < std::ssize(labels) ? labels[number] : std::to_string(number));
  return names;
}

Pipeline::Pipeline(std::shared_ptr<Impl> impl) : impl_(std::move(impl)) {}

const Network& Pipeline::network() const {
  return impl_->network;
}

const Engine& Pipeline::engine() const {
  return impl_->engine;
}

const std::vector<std::string>& Pipeline::labels() const {
  return impl_->labels;
}

}  // namespace planish::vision
