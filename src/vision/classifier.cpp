#include <algorithm>
#include <ranges>

#include "base/dtype.hpp"
#include "base/log.hpp"
#include "compiler/network_impl.hpp"
#include "passes/analysis/queries.hpp"
#include "vision/pipeline.hpp"

namespace planish::vision {
namespace {

const ModelOutput& scores_output(const std::vector<ModelOutput>& outputs) {
  const auto named = std::ranges::find(outputs, "logits", &ModelOutput::name);
  const auto is_of_floats = [](const ModelOutput& output) { return is_float(output.dtype); };
  if (named == outputs.end() && std::ranges::count_if(outputs, is_of_floats) != 1)
    fail(ErrorCode::invalid_model,
         "a classifier has one output of floats, or one that is named logits; select_outputs can leave just "
         "one");
  const ModelOutput& output = named != outputs.end() ? *named : *std::ranges::find_if(outputs, is_of_floats);
  const auto has_several = [](int64_t size) { return size != 1; };
  if (output.rank() < 2 || std::ranges::count_if(output.shape | std::views::drop(1), has_several) > 1)
    fail(ErrorCode::invalid_model, "the output \"{}\" has the shape {}, and not a score for each class",
         output.name, output.shape);
  return output;
}

bool gives_probabilities(const Graph& graph, ValueId output) {
  for (const Node& node : graph.nodes | std::views::reverse) {
    if (node.output() != output) continue;
    if (!is_any_of(node, {"Identity", "Cast", "Reshape", "Flatten", "Squeeze", "QuantizeLinear",
                          "DequantizeLinear"}))
      return is_any_of(node, {"Softmax", "Sigmoid"});
    output = node.input(0);
  }
  return false;
}

Preparation classifier_preparation(const Description& description, const ModelOptions& options) {
  if (description.preparation) return *description.preparation;
  Preparation usual = imagenet_preparation();
  if (description.task == "classify" && description.size) {
    usual.size = usual.crop = description.size;
    usual.mean = {0}, usual.scale = {255};
  } else if (options.mean.empty() && options.scale.empty()) {
    log_message(Severity::info,
                "nothing says how this model's pictures are prepared, so they are as for torchvision's "
                "models; otherwise give mean, scale and fit");
  } else {
    usual.mean = {0}, usual.scale = {255};
  }
  return usual;
}

Network with_classes(const BareModel& model, int64_t top, const ModelOptions& options) {
  const ModelOutput& output = scores_output(model.outputs());
  const Graph& graph = model.network().impl().model.graph;
  const bool has_sigmoids =
      model.description().is_multi_label ||
      std::ranges::all_of(output.shape | std::views::drop(1), [](int64_t size) { return size == 1; });
  const auto finish = [&](const std::vector<Term>& outputs, const Geometry& /*geometry*/) {
    Sketch& sketch = *outputs.front().sketch;
    Term scores = cast(op("Reshape", {pick(outputs[output.index], 0), sketch.ints({-1})}), DType::float32);
    if (!gives_probabilities(graph, graph.outputs[output.index]))
      scores = op(has_sigmoids ? "Sigmoid" : "Softmax", {scores});
    const Term best = best_of(scores, top);
    sketch.output("classes", best, Dims{Dim::symbol("top")});
    sketch.output("scores", gather(scores, best), Dims{Dim::symbol("top")});
  };
  return model.surrounded(classifier_preparation(model.description(), options), finish);
}

std::shared_ptr<Pipeline::Impl> open_classifier(const Source& source, const ClassifierOptions& options) {
  const int64_t top = options.top.value_or(5);
  if (top < 1) fail(ErrorCode::invalid_option, "top is at least 1, not {}", top);
  return Pipeline::Impl::open(
      source, "classifier", options.model, {{"top", text("{}", top), options.top.has_value()}},
      [&](const BareModel& model) { return with_classes(model, top, options.model); });
}

}  // namespace

Classifier::Classifier(const Source& source, const ClassifierOptions& options)
    : Pipeline(open_classifier(source, options)) {}

Classification Classifier::operator()(const TensorView& pixels) const {
  const Outputs found = impl_->run(pixels);
  return {found["classes"], found["scores"], impl_->labels_of(found["classes"])};
}

Classification Classifier::operator()(const std::string& path) const {
  return (*this)(read_image(path).view());
}

}  // namespace planish::vision
