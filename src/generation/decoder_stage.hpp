#pragma once

#include "generation/decoder_interface.hpp"

namespace planish::generation {

/// What an encoder has made of its input, and then the first step of the decoder.
struct Encoding {
  Tensor states{}, mask{};
  /// By the names of the outputs that gave them.
  std::map<std::string, Tensor> caches{};
};

/// One of a decoder's networks, built and with a context that keeps its caches.
class DecoderStage {
 public:
  /// Logits are computed for at most the last `logit_rows` tokens of a step.
  DecoderStage(const Network& network, const ModelConfig& config, const GeneratorOptions& options,
               int64_t logit_rows);

  const DecoderInterface& interface() const { return interface_; }
  int64_t vocabulary_size() const { return vocabulary_size_; }

  /// Runs `tokens` after the `past` ones that the caches hold. Returns rows of logits, the last of which
  /// follows the last token. They are valid until the next run.
  std::span<const float> run(std::span<const int64_t> tokens, int64_t past, const Encoding& encoding,
                             const RunOptions& options);

  void truncate(int64_t length);
  /// Starts from the caches that the last run of `first`, which may be this stage, has made of `length`
  /// tokens.
  void take_caches(DecoderStage& first, int64_t length, Encoding& encoding);

 private:
  Tensor input_for(const DecoderInput& input, std::span<const int64_t> tokens, int64_t past,
                   const Encoding& encoding) const;
  Tensor empty_cache(const DecoderInput& input) const;
  const TensorInfo* find_output(const std::string& name) const;

  DecoderInterface interface_;
  Context context_;
  int64_t vocabulary_size_;
  /// The caches and the mask are as long as the sequence, rounded up to a multiple of this.
  int64_t length_step_ = 1;
  /// Of the caches.
  int64_t length_ = 0;
  std::vector<float> widened_logits_;
};

/// first, first + step, and so on, in any type that masks and positions come in.
Tensor counted(const TensorInfo& info, Shape shape, int64_t first, int64_t step);
/// As [1, tokens].
Tensor token_tensor(const TensorInfo& info, std::span<const int64_t> tokens);

}  // namespace planish::generation
