#pragma once

#include "generation/decoder_stage.hpp"

namespace planish::generation {

/// A step checks up to this many drafted tokens. The CPU's kernels give each of a few rows the bits that it
/// would get alone, up to one more than this.
inline constexpr int64_t kMaxDraft = 3;

/// Gives the logits that follow a sequence of tokens, and runs only what it has not run before.
class Decoder {
 public:
  /// `first` may be null. Otherwise it takes the first step, and `network` the others.
  Decoder(const Network& network, const Network* first, const ModelConfig& config,
          const GeneratorOptions& options);

  int64_t vocabulary_size() const { return stage_.vocabulary_size(); }
  bool needs_encoder() const;
  void set_encoding(Encoding encoding);

  /// Whether the last step has already computed what follows these tokens.
  bool has_logits_after(std::span<const int64_t> tokens) const;
  /// `draft` is a guess at the next tokens, whose logits are then at hand if it proves right. The result is
  /// valid until the next call.
  std::span<const float> logits_after(std::span<const int64_t> tokens, std::span<const int64_t> draft,
                                      const RunOptions& options);
  /// Forgets all but the first `length` tokens.
  void truncate(int64_t length);

 private:
  void step(std::span<const int64_t> tokens, const RunOptions& options);
  size_t next_step_size(size_t left) const;
  bool can_check(std::span<const int64_t> tokens, const RunOptions& options);

  DecoderStage stage_;
  std::optional<DecoderStage> first_stage_;
  Encoding encoding_;
  /// Those that the caches hold.
  std::vector<int64_t> seen_;
  /// Rows for the last few of those.
  std::span<const float> logits_;
  /// Whether a step of several tokens is exactly as many steps of one; unset until that has been tried.
  std::optional<bool> is_exact_in_steps_;
};

}  // namespace planish::generation
