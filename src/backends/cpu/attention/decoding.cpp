// Attention for a few queries, which is bound by the speed of memory. Each key is read once for all the
// queries and heads that share it. Threads take spans of keys whose length is fixed, so that no sum depends
// on them.
#include "backends/cpu/attention/blockwise.hpp"
#include "backends/cpu/reduction/kernels/rows.hpp"

namespace planish::cpu {
namespace {

// Long enough that starting a span and merging it cost little, and short enough to share out a few heads.
constexpr int64_t kSpanKeys = 4 * kKeyBlock;

class DecodingAttention : public BlockwiseAttention {
 public:
  DecodingAttention(const BindRequest& request, const AttentionLayout& layout)
      : BlockwiseAttention(request, layout),
        spans_(std::max<int64_t>(ceil_div(keys, kSpanKeys), 1)),
        span_floats_(round_up(out.rows * alike_heads * softmax_floats(), kPanel)),
        scaled_(scratch_bytes, out.rows * alike_heads * q.columns) {
    size_t shared_bytes = 0;
    softmaxes_ = spans_ > 1 ? ScratchArray<float>(shared_bytes, heads / alike_heads * spans_ * span_floats_)
                            : ScratchArray<float>(scratch_bytes, span_floats_);
    const int64_t key_heads = heads / alike_heads;
    const auto bytes = static_cast<double>(key_heads * keys * (q.columns + out.columns) * kFloatBytes);
    const double cycles = std::max(bytes / machine::kMemoryBytesPerCycle, machine::cycles_at(0.25, flops()));
    parallel_for = ParallelFor(request, threads_for(cycles, request.threads), scratch_bytes, shared_bytes);
  }

  void run(const Frame& frame) const {
    if (out.rows * out.columns == 0) return;
    parallel_for.run(frame, heads / alike_heads * spans_, [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      const Heads some = heads_at(task / spans_ * alike_heads, alike_heads);
      float* const softmaxes =
          spans_ > 1 ? softmaxes_.in(frame.scratch) + task * span_floats_ : softmaxes_.in(scratch);
      absorb_span(frame, some, {task % spans_ * kSpanKeys, kSpanKeys}, softmaxes, scratch);
      if (spans_ == 1) merge_spans(frame, some.first, softmaxes, scratch);
    });
    if (spans_ == 1) return;
    parallel_for.run(frame, heads / alike_heads, [&](int64_t task, std::byte* scratch) {
      const FlushDenormals flush;
      merge_spans(frame, task * alike_heads, softmaxes_.in(frame.scratch) + task * spans_ * span_floats_,
                  scratch);
    });
  }

  ParallelFor parallel_for;

 private:
  void absorb_span(const Frame& frame, const Heads& some, Range span, float* softmaxes,
                   std::byte* scratch) const {
    const Range queries = live_queries.of(frame, some.first / heads_each);
    start_softmaxes(softmaxes, out.rows * some.count);
    const auto scaled = [&](int64_t query) { return scaled_.in(scratch) + query * some.count * q.columns; };
    std::array<Range, kMaxDecodedQueries> visible{};
    for (int64_t query = queries.first; query < queries.end(); ++query) {
      visible[query] = visible_keys(frame, some.first, query);
      for (int64_t i = 0; i < some.count; ++i)
        row_kernels().scale(query_at(frame, some.first + i, query), params.scale,
                            scaled(query) + i * q.columns, q.columns);
    }
    for_each_key_block(span, [&](Range block) {
      for (int64_t query = queries.first; query < queries.end(); ++query) {
        if (const Range seen = overlap(block, visible[query]); seen.count > 0)
          absorb(frame, some, query, scaled(query), seen, softmaxes + query * some.count * softmax_floats(),
                 scratch);
      }
    });
  }

  void merge_spans(const Frame& frame, int64_t first_head, float* softmaxes, std::byte* scratch) const {
    const Range queries = live_queries.of(frame, first_head / heads_each);
    for (int64_t row = queries.first * alike_heads; row < queries.end() * alike_heads; ++row) {
      float* const softmax = softmaxes + row * softmax_floats();
      for (int64_t span = 1; span < spans_; ++span)
        kernels->merge(softmax, softmax + span * span_floats_, out.columns);
      finish(frame, first_head + row % alike_heads, row / alike_heads, softmax, scratch);
    }
  }

  int64_t spans_, span_floats_;
  ScratchArray<float> scaled_, softmaxes_;
};

}  // namespace

Call bind_decoding_attention(const BindRequest& request, const AttentionLayout& layout) {
  return call_of(DecodingAttention(request, layout), "attention, decoding", layout.flops());
}

}  // namespace planish::cpu
