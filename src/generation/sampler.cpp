#include "generation/sampler.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "generation/refuse.hpp"

namespace planish::generation {

Sampler::Sampler(const GenerateOptions& options)
    : temperature_(options.temperature.value_or(0)),
      top_p_(options.top_p.value_or(1)),
      penalty_(options.repetition_penalty.value_or(1)),
      top_k_(options.top_k.value_or(0)),
      random_(options.seed ? *options.seed : std::random_device()()) {
  const auto check = [](bool holds, std::string_view rule, auto value) {
    if (!holds) refuse(ErrorCode::invalid_option, "{}, not {}", rule, value);
  };
  check(temperature_ >= 0 && std::isfinite(temperature_), "temperature must be 0 or more", temperature_);
  check(top_k_ >= 0, "top_k must be 0 or more", top_k_);
  check(top_p_ >= 0 && top_p_ <= 1, "top_p must be from 0 to 1", top_p_);
  check(penalty_ > 0 && std::isfinite(penalty_), "repetition_penalty must be above 0", penalty_);
}

std::span<const float> Sampler::penalised(std::span<const float> logits, std::span<const int64_t> held) {
  penalised_.assign(logits.begin(), logits.end());
  const auto penalty = static_cast<float>(penalty_);
  for (const int64_t token : held)
    penalised_[token] = logits[token] > 0 ? logits[token] / penalty : logits[token] * penalty;
  return penalised_;
}

int64_t Sampler::choose(std::span<const float> logits, std::span<const int64_t> held) {
  if (penalty_ != 1) logits = penalised(logits, held);
  int64_t best = 0;
  float peak = -HUGE_VALF;
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (logits[token] <= peak) [[likely]]
      continue;
    if (std::isnan(logits[token]))
      refuse(ErrorCode::run_failed, "the model's logit for token {} is NaN", token);
    best = token;
    peak = logits[token];
  }
  return temperature_ == 0 || std::isinf(peak) ? best : draw(logits, peak);
}

int64_t Sampler::draw(std::span<const float> logits, float peak) {
  const auto is_likelier = [](const Candidate& a, const Candidate& b) {
    return a.score > b.score || (a.score == b.score && a.token < b.token);
  };
  // All that lie further below the peak weigh less together than the random number can resolve.
  constexpr double kFarthest = 50;
  candidates_.clear();
  for (int64_t token = 0; token < std::ssize(logits); ++token) {
    if (peak - logits[token] <= kFarthest * temperature_) candidates_.push_back({logits[token], token});
  }
  if (top_k_ > 0 && top_k_ < std::ssize(candidates_)) {
    std::partial_sort(candidates_.begin(), candidates_.begin() + top_k_, candidates_.end(), is_likelier);
    candidates_.resize(top_k_);
  }
  double total = 0;
  for (Candidate& candidate : candidates_)
    total += candidate.score = std::exp((candidate.score - peak) / temperature_);
  if (top_p_ < 1) {
    // Those below this together have less than is left out, so they need no sorting.
    const double faint = (1 - top_p_) * total / static_cast<double>(candidates_.size());
    std::erase_if(candidates_,
                  [=](const Candidate& candidate) { return candidate.score < std::min(faint, 1.0); });
    std::ranges::sort(candidates_, is_likelier);
    size_t count = 0;
    const double wanted = top_p_ * std::exchange(total, 0);
    while (count < candidates_.size() && (count == 0 || total < wanted)) total += candidates_[count++].score;
    candidates_.resize(count);
  }
  // The standard's distributions differ between libraries, and a seed should not.
  double left = static_cast<double>(random_() >> 11) * 0x1p-53 * total;
  for (const Candidate& candidate : candidates_) {
    left -= candidate.score;
    if (left < 0) return candidate.token;
  }
  return candidates_.back().token;
}

}  // namespace planish::generation
