// Finds, for each sequence, the shortest span of tokens outside which nothing can reach an output.
#include <cmath>

#include "backends/cpu/reduction/kernels/rows.hpp"
#include "backends/cpu/steps.hpp"
#include "backends/cpu/tasks.hpp"

namespace planish::cpu {
namespace {

/// The tokens from `first` up to `end`. It starts empty.
struct Span {
  void take(int64_t token) { first = std::min(first, token), end = std::max(end, token + 1); }
  bool is_empty() const { return first >= end; }
  bool operator==(const Span&) const = default;

  int64_t first = INT64_MAX, end = 0;
};

class LiveTokens {
 public:
  explicit LiveTokens(const BindRequest& request) : params_(ops::kLiveTokens.params(request.node)) {
    const Shape shape = request.input_shape(params_.data);
    sequences_ = shape[0], tokens_ = shape[1], channels_ = shape[2];
    const auto stride_of = [&](const Shape& operand) {
      is_regular_ &= operand[0] == sequences_ || operand[0] == 1;
      return operand[0] == 1 ? 0 : product(operand, 1, operand.size());
    };
    for (const InputRef weights : params_.weights) {
      const Shape sizes = request.input_shape(weights);
      weight_strides_.push_back(stride_of(sizes));
      is_regular_ &= product(sizes, 1, sizes.size()) == tokens_;
    }
    for (const LiveTokensParams::Mask& mask : params_.masks) {
      const Shape sizes = request.input_shape(mask.values);
      masks_.push_back({mask, stride_of(sizes), product(sizes, 1, sizes.size() - 2), sizes.end()[-2]});
      is_regular_ &= sizes.back() == tokens_;
    }
  }

  void run(const Frame& frame) const {
    for (int64_t sequence = 0; sequence < sequences_; ++sequence) {
      count_work(tokens_ * tokens_);
      const Span span = is_regular_ && tokens_ > 1 ? span_of(frame, sequence) : whole();
      bool* const is_live = frame.output<bool>() + sequence * tokens_;
      std::fill_n(is_live, tokens_, false);
      std::fill(is_live + span.first, is_live + span.end, true);
    }
  }

  ParallelFor parallel_for;

 private:
  struct BoundMask : LiveTokensParams::Mask {
    bool has_row_for_each(int64_t tokens) const { return has_own_queries && queries == tokens; }

    int64_t stride, heads, queries;
  };

  Span whole() const { return {0, tokens_}; }

  Span span_of(const Frame& frame, int64_t sequence) const {
    Span span = read_directly(frame, sequence);
    for (const BoundMask& mask : masks_) {
      if (!mask.has_row_for_each(tokens_)) take_keys(frame, mask, sequence, {0, mask.queries}, span);
    }
    if (span.is_empty()) return whole();
    // A token that becomes live is a query too, and may see further keys.
    for (Span done{span.first, span.first}; done != span;) {
      const Span due = span;
      for (const BoundMask& mask : masks_) {
        if (!mask.has_row_for_each(tokens_)) continue;
        take_keys(frame, mask, sequence, {due.first, done.first}, span);
        take_keys(frame, mask, sequence, {done.end, due.end}, span);
      }
      done = due;
    }
    return makes_nan(frame, sequence, {0, span.first}) || makes_nan(frame, sequence, {span.end, tokens_})
               ? whole()
               : span;
  }

  Span read_directly(const Frame& frame, int64_t sequence) const {
    Span span;
    for (const int64_t position : params_.positions)
      span.take(std::clamp<int64_t>(position < 0 ? position + tokens_ : position, 0, tokens_ - 1));
    for (size_t i = 0; i < params_.weights.size(); ++i) {
      const float* const weights = frame.input(params_.weights[i], sequence * weight_strides_[i]);
      for (int64_t token = 0; token < tokens_; ++token) {
        if (weights[token] != 0) span.take(token);
      }
    }
    return span;
  }

  const float* row_of(const Frame& frame, const BoundMask& mask, int64_t sequence, int64_t head,
                      int64_t query) const {
    return frame.input(mask.values, sequence * mask.stride + (head * mask.queries + query) * tokens_);
  }

  /// A row that masks every key alike hides none of them.
  void take_keys(const Frame& frame, const BoundMask& mask, int64_t sequence, Span queries,
                 Span& span) const {
    for (int64_t head = 0; head < mask.heads; ++head) {
      for (int64_t query = queries.first; query < queries.end && span != whole(); ++query) {
        const float* const row = row_of(frame, mask, sequence, head, query);
        const float top = row_kernels().max(row, tokens_);
        const auto hides = [&](int64_t first, int64_t end) {
          return first >= end || top - row_kernels().max(row + first, end - first) >= mask.depth;
        };
        if (hides(0, std::min(span.first, tokens_)) && hides(span.end, tokens_)) continue;
        for (int64_t key = 0; key < tokens_; ++key) {
          if (!(top - row[key] >= mask.depth)) span.take(key);
        }
      }
    }
  }

  /// NaN in the padding spreads through any mask, and so it must be computed.
  bool makes_nan(const Frame& frame, int64_t sequence, Span padding) const {
    const float* const data = frame.input(params_.data, (sequence * tokens_ + padding.first) * channels_);
    if (!std::isfinite(row_kernels().sum(data, (padding.end - padding.first) * channels_))) return true;
    for (const BoundMask& mask : masks_) {
      for (int64_t head = 0; head < mask.heads && mask.has_row_for_each(tokens_) && !mask.zeroes_nan;
           ++head) {
        for (int64_t query = padding.first; query < padding.end; ++query) {
          if (!std::isfinite(row_kernels().max(row_of(frame, mask, sequence, head, query), tokens_)))
            return true;
        }
      }
    }
    return false;
  }

  LiveTokensParams params_;
  int64_t sequences_, tokens_, channels_;
  /// Whether no mask or weights broadcast the data, nor are broadcast along its tokens.
  bool is_regular_ = true;
  Ints weight_strides_;
  std::vector<BoundMask> masks_;
};

void infer_live_tokens(InferContext& ctx) {
  ctx.set_dtype(0, DType::boolean);
  const Dims& shape = ctx.shape(ops::kLiveTokens.params(ctx.node()).data, 3);
  ctx.set_shape(0, {shape[0], shape[1]});
}

}  // namespace

StepKinds padding_steps() {
  const Bind bind = [](const BindRequest& request) { return call_of(LiveTokens(request), "live tokens"); };
  return {{ops::kLiveTokens, bind, infer_live_tokens}};
}

}  // namespace planish::cpu
