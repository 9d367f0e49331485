#include "generation/decoder_interface.hpp"

#include <algorithm>
#include <array>

#include "generation/refuse.hpp"

namespace planish::generation {
namespace {

constexpr auto kUsualInputs = std::to_array<std::pair<std::string_view, InputRole>>({
    {"input_ids", InputRole::tokens},
    {"decoder_input_ids", InputRole::tokens},
    {"attention_mask", InputRole::attention_mask},
    {"decoder_attention_mask", InputRole::attention_mask},
    {"position_ids", InputRole::positions},
    {"cache_position", InputRole::positions},
    {"encoder_hidden_states", InputRole::encoder_states},
    {"encoder_attention_mask", InputRole::encoder_mask},
});

std::string name_for(const ModelConfig& config, std::string_view usual) {
  const auto found = config.names.find(std::string(usual));
  return found != config.names.end() ? found->second : std::string(usual);
}

/// The output that goes with a cache's input, or nothing if the name is no cache's.
std::string present_name(const std::string& past, const ModelConfig& config) {
  for (const std::string kind : {"key", "value"}) {
    const std::string from = name_for(config, "past_" + kind + "_names");
    std::string to = name_for(config, "present_" + kind + "_names");
    const size_t at = from.find("%d");
    if (at == std::string::npos || to.find("%d") == std::string::npos) continue;
    const size_t others = from.size() - 2;
    if (past.size() > others && past.starts_with(from.substr(0, at)) && past.ends_with(from.substr(at + 2)))
      return to.replace(to.find("%d"), 2, past.substr(at, past.size() - others));
  }
  for (const std::string_view prefix : {"past_key_values", "past"}) {
    if (past.starts_with(prefix)) return "present" + past.substr(prefix.size());
  }
  return {};
}

/// Nothing if the input is not one that a generator can make.
std::optional<DecoderInput> recognise(const TensorInfo& info, const Network& network,
                                      const ModelConfig& config) {
  if (info.kind != TensorInfo::Kind::tensor || !info.shape) return {};
  for (const auto& [name, role] : kUsualInputs) {
    if (info.name == name_for(config, name)) return DecoderInput{info, role};
  }
  DecoderInput cache{info, InputRole::encoder_cache, present_name(info.name, config)};
  if (cache.present.empty() || info.shape->size() < 3) return {};
  if (info.name.find("encoder") != std::string::npos || info.name.find("cross") != std::string::npos)
    return cache;
  cache.role = InputRole::cache;
  // Bloom stores its keys transposed.
  if (info.shape->end()[-2].is_fixed()) cache.token_axis = -1;
  const bool grows = !info.shape->end()[cache.token_axis].is_fixed() &&
                     std::ranges::count(network.outputs(), cache.present, &TensorInfo::name) > 0;
  return grows ? std::optional(cache) : std::nullopt;
}

}  // namespace

DecoderInterface::DecoderInterface(const Network& network, const ModelConfig& config) {
  std::vector<std::string> unknown;
  for (const TensorInfo& info : network.inputs()) {
    std::optional<DecoderInput> input = recognise(info, network, config);
    input ? inputs.push_back(std::move(*input))
          : unknown.push_back(fmt::format("\"{}\" ({})", info.name, to_string(info)));
  }
  if (!unknown.empty()) {
    refuse(ErrorCode::invalid_model,
           "the model's interface is not that of a decoder: a generator cannot make {}. It makes input_ids, "
           "attention_mask and position_ids, and keeps caches named past... that outputs named present... "
           "extend",
           fmt::join(unknown.begin(), unknown.begin() + std::min<ptrdiff_t>(std::ssize(unknown), 4), ", "));
  }
  const auto found = std::ranges::find(network.outputs(), name_for(config, "logits"), &TensorInfo::name);
  if (!has(InputRole::tokens) || found == network.outputs().end()) {
    refuse(ErrorCode::invalid_model, "the model's interface is not that of a decoder: it has no {}",
           has(InputRole::tokens) ? "output named logits" : "input named input_ids");
  }
  logits = *found;
}

bool DecoderInterface::has(InputRole role) const {
  return std::ranges::count(inputs, role, &DecoderInput::role) > 0;
}

}  // namespace planish::generation
