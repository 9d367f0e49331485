#include "generation/decoder.hpp"

#include <algorithm>
#include <cstring>

namespace planish::generation {
namespace {

// Enough rows to keep a GEMM off the memory's limit, and few enough to keep its operands in cache.
constexpr int64_t kPromptChunk = 256;

}  // namespace

Decoder::Decoder(const Network& network, const Network* first, const ModelConfig& config,
                 const GeneratorOptions& options)
    : stage_(network, config, options, options.draft ? 1 + kMaxDraft : 1) {
  if (first != nullptr) first_stage_.emplace(*first, config, options, 1);
  if (!options.draft || !stage_.interface().has(InputRole::cache)) is_exact_in_steps_ = false;
}

bool Decoder::needs_encoder() const {
  const DecoderInterface& interface = stage_.interface();
  return interface.has(InputRole::encoder_states) || interface.has(InputRole::encoder_cache) ||
         interface.has(InputRole::encoder_mask);
}

void Decoder::set_encoding(Encoding encoding) {
  truncate(0);
  encoding_ = std::move(encoding);
}

void Decoder::truncate(int64_t length) {
  if (length >= std::ssize(seen_)) return;
  logits_ = {};
  // A decoder with no cache reads the whole sequence at each step.
  if (!stage_.interface().has(InputRole::cache)) length = 0;
  stage_.truncate(length);
  seen_.resize(length);
}

void Decoder::step(std::span<const int64_t> tokens, const RunOptions& options) {
  logits_ = {};
  DecoderStage& stage = seen_.empty() && first_stage_ ? *first_stage_ : stage_;
  const bool is_first = seen_.empty();
  const std::span<const float> logits = stage.run(tokens, std::ssize(seen_), encoding_, options);
  seen_.insert(seen_.end(), tokens.begin(), tokens.end());
  try {
    if (is_first) stage_.take_caches(stage, std::ssize(seen_), encoding_);
  } catch (...) {
    truncate(0);
    throw;
  }
  logits_ = logits;
}

bool Decoder::has_logits_after(std::span<const int64_t> tokens) const {
  const int64_t later = std::ssize(seen_) - std::ssize(tokens);
  return later >= 0 && later * vocabulary_size() < std::ssize(logits_) &&
         std::equal(tokens.begin(), tokens.end(), seen_.begin());
}

/// A model that scales its activations by their range mixes the tokens of a step, and some exports are right
/// for only one token after a past. Neither shows in the interface, so one step is tried both ways.
bool Decoder::can_check(std::span<const int64_t> tokens, const RunOptions& options) {
  if (is_exact_in_steps_) return *is_exact_in_steps_;
  if (std::ssize(tokens) <= kMaxDraft) return false;
  const int64_t length = std::ssize(seen_);
  std::vector<float> alone;
  for (size_t i = 0; i < tokens.size(); ++i) {
    step(tokens.subspan(i, 1), options);
    alone.insert(alone.end(), logits_.begin(), logits_.end());
  }
  truncate(length);
  try {
    step(tokens, options);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_input) throw;
  }
  is_exact_in_steps_ =
      logits_.size() == alone.size() && std::memcmp(logits_.data(), alone.data(), logits_.size_bytes()) == 0;
  truncate(length);
  return *is_exact_in_steps_;
}

size_t Decoder::next_step_size(size_t left) const {
  const DecoderInterface& interface = stage_.interface();
  // A decoder that has a first step of its own may take only one token in each later step.
  if (first_stage_ || !interface.has(InputRole::cache)) return seen_.empty() ? left : 1;
  const size_t chunks = (left + kPromptChunk - 1) / kPromptChunk;
  return (left + chunks - 1) / chunks;
}

std::span<const float> Decoder::logits_after(std::span<const int64_t> tokens, std::span<const int64_t> draft,
                                             const RunOptions& options) {
  if (!has_logits_after(tokens)) {
    const int64_t shared = std::ranges::mismatch(tokens, seen_).in1 - tokens.begin();
    truncate(stage_.interface().has(InputRole::cache) ? std::min(shared, std::ssize(tokens) - 1) : 0);
    if (!draft.empty() && !seen_.empty() && seen_.size() + 1 == tokens.size()) {
      std::vector<int64_t> guessed{tokens.back()};
      guessed.insert(guessed.end(), draft.begin(), draft.end());
      if (can_check(guessed, options)) step(guessed, options);
    }
    while (seen_.size() < tokens.size())
      step(tokens.subspan(seen_.size(), next_step_size(tokens.size() - seen_.size())), options);
  }
  const size_t size = vocabulary_size();
  return logits_.last((seen_.size() - tokens.size() + 1) * size).first(size);
}

}  // namespace planish::generation
