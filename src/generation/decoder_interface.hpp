// What each input and output of a decoder is for, going by the names that exporters give them.
#pragma once

#include "generation/model_folder.hpp"

namespace planish::generation {

enum class InputRole : uint8_t {
  tokens,
  attention_mask,
  positions,
  encoder_states,
  encoder_mask,
  /// Keys or values that grow with each token.
  cache,
  /// Those of the encoder's states, which the first step computes.
  encoder_cache,
};

struct DecoderInput {
  TensorInfo info;
  InputRole role;
  /// Of a cache: the output that gives it, which a decoder may lack, and the axis of its tokens.
  std::string present{};
  int64_t token_axis = -2;
};

struct DecoderInterface {
  /// Throws `invalid_model`, with the names that it cannot place.
  DecoderInterface(const Network& network, const ModelConfig& config);

  bool has(InputRole role) const;

  /// In the network's order.
  std::vector<DecoderInput> inputs;
  TensorInfo logits;
};

}  // namespace planish::generation
