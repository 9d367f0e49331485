// Text generation, on token ids.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "planish/engine.hpp"

namespace planish {

struct GeneratorOptions {
  BuildOptions build{};
  /// Its `state` must be empty, since the generator finds the model's cache itself.
  ContextOptions context{};
  /// The most tokens that the model takes. 0: what its configuration says, or else no limit.
  int64_t context_length = 0;
  /// Whether to guess the next few tokens from earlier text, and check them in one step. No token changes.
  bool draft = true;
};

/// What is left out is taken from the model's configuration, and otherwise has the value in brackets.
struct GenerateOptions {
  /// (Until the context is full.)
  std::optional<int64_t> max_tokens{};
  /// 0 chooses the likeliest token, whatever the other options are. (0)
  std::optional<double> temperature{};
  /// Draws from this many of the likeliest tokens; 0 is all of them. (0)
  std::optional<int64_t> top_k{};
  /// Then from the fewest whose probabilities add up to this. (1)
  std::optional<double> top_p{};
  /// Divides the positive logits of the tokens held, and multiplies the negative ones. (1)
  std::optional<double> repetition_penalty{};
  /// (A new one each time.)
  std::optional<uint64_t> seed{};
  /// Tokens that end the text, and are not part of it. (None.)
  std::optional<std::vector<int64_t>> stop{};
};

/// A language model and one sequence of tokens. It has one caller at a time: a second gets `context_busy`. A
/// call that throws leaves it usable.
class Generator {
 public:
  class Impl;
  /// A folder from onnxruntime-genai's builder or from optimum, or the file of a bare decoder.
  explicit Generator(const std::string& path, const GeneratorOptions& options = {});
  explicit Generator(const Network& decoder, const GeneratorOptions& options = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  int64_t vocabulary_size() const;
  /// 0 if there is no known limit.
  int64_t context_length() const;
  /// Empty unless the model has an encoder.
  const std::vector<TensorInfo>& encoder_inputs() const;

  /// Runs the encoder, and forgets the tokens held. Until `reset`, prompts are then the decoder's. Without
  /// it, an encoder of tokens takes each prompt, and the decoder starts afresh.
  void encode(const std::vector<Input>& inputs);

  /// Adds the prompt to the tokens held, for `next` to go on from. If the first `next` throws, the prompt is
  /// taken back.
  void start(std::span<const int64_t> prompt, const GenerateOptions& options = {});
  /// One more token, which is then held too; or nothing at the end.
  std::optional<int64_t> next();
  /// `start`, and then `next` to the end.
  std::vector<int64_t> generate(std::span<const int64_t> prompt, const GenerateOptions& options = {});

  /// The prompts and all that was generated, in order.
  std::vector<int64_t> tokens() const;
  /// Keeps the first `length` tokens, and what was computed for them. This and `reset` end what was started.
  void rewind(int64_t length);
  void reset();

  /// Makes the `next` in progress, or the following one, throw `cancelled`. Any thread may call it.
  void cancel();

 private:
  std::unique_ptr<Impl> impl_;
};

}  // namespace planish
