#include "generation/decoder_stage.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "generation/refuse.hpp"

namespace planish::generation {
namespace {

// While the shapes stay the same, nothing is bound again and a GPU can replay its graph.
constexpr int64_t kSpareRowsStep = 128;

int64_t rounded_up(int64_t count, int64_t step) {
  return (count + step - 1) / step * step;
}

template <class Element>
Tensor tensor_for(const TensorInfo& info, Shape shape, Element element) {
  Tensor tensor(info.dtype, std::move(shape));
  const auto fill = [&]<class T>(std::span<T> values) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<T>(element(i));
    return tensor;
  };
  if (info.dtype == DType::int64) return fill(tensor.values<int64_t>());
  if (info.dtype == DType::int32) return fill(tensor.values<int32_t>());
  if (info.dtype == DType::boolean) return fill(tensor.values<bool>());
  if (info.dtype == DType::float32) return fill(tensor.values<float>());
  refuse(ErrorCode::invalid_model, "a generator cannot make \"{}\", which is {}", info.name, to_string(info));
}

/// One sequence, whose tokens are the last axis.
Shape sequence_shape(const TensorInfo& info, int64_t tokens) {
  return info.shape->size() == 1 ? Shape{tokens} : Shape{1, tokens};
}

float from_float16(uint16_t bits) {
  constexpr uint32_t kMagnitude = 0x7FFF, kInfinite = 0x7C00;
  const uint32_t size = bits & kMagnitude;
  // The shift puts the fraction in its place, and the factor makes up for the exponents' biases.
  const float value = size < kInfinite    ? std::bit_cast<float>(size << 13) * 0x1p112F
                      : size == kInfinite ? HUGE_VALF
                                          : NAN;
  return bits > kMagnitude ? -value : value;
}

Context open_context(const Network& network, const DecoderInterface& interface,
                     const GeneratorOptions& options, int64_t logit_rows) {
  ContextOptions context = options.context;
  for (const DecoderInput& input : interface.inputs) {
    if (input.role == InputRole::cache) context.state[input.info.name] = input.present;
  }
  const bool has_rows = interface.logits.shape && interface.logits.shape->size() == 3;
  return build(has_rows ? network.slice_output(interface.logits.name, 1, -logit_rows) : network,
               options.build)
      .context(context);
}

}  // namespace

Tensor counted(const TensorInfo& info, Shape shape, int64_t first, int64_t step) {
  return tensor_for(info, std::move(shape), [=](size_t i) { return first + static_cast<int64_t>(i) * step; });
}

Tensor token_tensor(const TensorInfo& info, std::span<const int64_t> tokens) {
  return tensor_for(info, sequence_shape(info, std::ssize(tokens)), [=](size_t i) { return tokens[i]; });
}

DecoderStage::DecoderStage(const Network& network, const ModelConfig& config, const GeneratorOptions& options,
                           int64_t logit_rows)
    : interface_(network, config), context_(open_context(network, interface_, options, logit_rows)) {
  const TensorInfo& logits = *find_output(interface_.logits.name);
  const bool is_float = logits.dtype == DType::float32 || logits.dtype == DType::float16;
  vocabulary_size_ = 0;
  for (const TensorInfo& known : {logits, interface_.logits}) {
    if (known.shape && !known.shape->empty())
      vocabulary_size_ = std::max(vocabulary_size_, known.shape->back().size);
  }
  if (!is_float || vocabulary_size_ == 0) {
    refuse(ErrorCode::invalid_model, "\"{}\" must be float32 or float16 with a fixed last axis, but is {}",
           logits.name, to_string(logits));
  }
  // A model may choose its rotary tables by the length of the mask, and would then choose too early.
  const bool has_branches = std::ranges::count(network.nodes(), "If", &NodeInfo::op) > 0;
  if (config.allows_spare_rows && config.context_length % kSpareRowsStep == 0 && !has_branches &&
      interface_.has(InputRole::attention_mask))
    length_step_ = kSpareRowsStep;
  std::vector<Input> caches;
  for (const DecoderInput& input : interface_.inputs) {
    if (input.role == InputRole::cache) caches.emplace_back(input.info.name, empty_cache(input));
  }
  context_.set_state(caches);
}

const TensorInfo* DecoderStage::find_output(const std::string& name) const {
  const std::vector<TensorInfo>& outputs = context_.engine().outputs();
  const auto found = std::ranges::find(outputs, name, &TensorInfo::name);
  return found != outputs.end() ? &*found : nullptr;
}

Tensor DecoderStage::empty_cache(const DecoderInput& input) const {
  const TensorInfo* const present = find_output(input.present);
  const bool are_alike =
      present != nullptr && present->shape && present->shape->size() == input.info.shape->size();
  Shape shape;
  for (const Dimension& dim : *input.info.shape) {
    const bool is_tokens = std::ssize(shape) == std::ssize(*input.info.shape) + input.token_axis;
    const int64_t known = dim.is_fixed() || !are_alike ? dim.size : (*present->shape)[shape.size()].size;
    shape.push_back(is_tokens && !dim.is_fixed() ? 0 : std::max<int64_t>(known, 1));
  }
  return Tensor::zeros(input.info.dtype, shape);
}

Tensor DecoderStage::input_for(const DecoderInput& input, std::span<const int64_t> tokens, int64_t past,
                               const Encoding& encoding) const {
  const TensorInfo& info = input.info;
  const int64_t count = std::ssize(tokens);
  switch (input.role) {
    case InputRole::tokens:
      return token_tensor(info, tokens);
    case InputRole::attention_mask:
      return tensor_for(info, sequence_shape(info, rounded_up(past + count, length_step_)),
                        [=](size_t i) { return static_cast<int64_t>(i) < past + count; });
    case InputRole::positions:
      return counted(info, sequence_shape(info, count), past, 1);
    case InputRole::encoder_states:
      return encoding.states;
    case InputRole::encoder_mask:
      return encoding.mask ? encoding.mask
                           : counted(info, sequence_shape(info, encoding.states.dim(1)), 1, 0);
    default:
      return past > 0 ? encoding.caches.at(input.present) : empty_cache(input);
  }
}

std::span<const float> DecoderStage::run(std::span<const int64_t> tokens, int64_t past,
                                         const Encoding& encoding, const RunOptions& options) {
  for (size_t i = 0; i < interface_.inputs.size(); ++i) {
    const DecoderInput& input = interface_.inputs[i];
    if (input.role != InputRole::cache)
      context_.set_input(i, Value(input_for(input, tokens, past, encoding)));
  }
  context_.run_with(options);
  length_ = std::max(length_, rounded_up(past + std::ssize(tokens), length_step_));
  const TensorView logits = context_.output(context_.engine().output_index(interface_.logits.name));
  if (logits.size() == 0 || logits.shape().back() != vocabulary_size_)
    refuse(ErrorCode::invalid_model, "the model gave logits of shape {} for a vocabulary of {}",
           to_string(logits.shape()), vocabulary_size_);
  if (logits.dtype() == DType::float32) return logits.values<float>();
  widened_logits_.resize(logits.size());
  std::ranges::transform(std::span(static_cast<const uint16_t*>(logits.raw()), logits.size()),
                         widened_logits_.begin(), from_float16);
  return widened_logits_;
}

void DecoderStage::truncate(int64_t length) {
  length = rounded_up(length, length_step_);
  if (length >= length_) return;
  for (const DecoderInput& input : interface_.inputs) {
    if (input.role == InputRole::cache) context_.truncate_state(input.info.name, input.token_axis, length);
  }
  length_ = length;
}

void DecoderStage::take_caches(DecoderStage& first, int64_t length, Encoding& encoding) {
  std::vector<Input> state;
  for (const DecoderInput& input : interface_.inputs) {
    if (input.role != InputRole::encoder_cache && (input.role != InputRole::cache || &first == this))
      continue;
    const Value made = first.context_.take_output(first.context_.engine().output_index(input.present));
    if (input.role == InputRole::cache) {
      state.emplace_back(input.info.name, made);
    } else {
      encoding.caches[input.present] = made.tensor();
    }
  }
  context_.set_state(state);
  if (&first == this) return;
  length_ = length;
  first.truncate(0);
}

}  // namespace planish::generation
