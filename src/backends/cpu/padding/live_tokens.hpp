#pragma once

#include "backends/cpu/tasks.hpp"

namespace planish::cpu {

/// The first run of true values among these rows. It is empty, and at their end, if there is none.
inline Range first_live_run(const bool* is_live, Range rows) {
  const bool *const end = is_live + rows.end(), *const first = std::find(is_live + rows.first, end, true);
  return {first - is_live, std::find(first, end, false) - first};
}

template <class Visit>
void for_each_live_run(const bool* is_live, Range rows, Visit visit) {
  for (Range run = first_live_run(is_live, rows); run.count > 0;
       run = first_live_run(is_live, {run.end(), rows.end() - run.end()}))
    visit(run);
}

/// How a step that has this many sequences and tokens reads the result of `ops::kLiveTokens`.
class LiveSpans {
 public:
  LiveSpans() = default;
  LiveSpans(const BindRequest& request, InputRef live, int64_t sequences, int64_t tokens) : tokens_(tokens) {
    // Where the sizes differ by broadcasting, the step's operands have no gaps.
    const Shape shape = live ? request.input_shape(live) : Shape();
    if (shape == Shape{sequences, tokens} || shape == Shape{1, tokens}) live_ = live;
    if (live_ && shape[0] > 1) stride_ = tokens;
  }

  Range of(const Frame& frame, int64_t sequence) const {
    return live_ ? first_live_run(frame.input<bool>(live_, sequence * stride_), {0, tokens_})
                 : Range{0, tokens_};
  }

 private:
  InputRef live_;
  int64_t tokens_ = 0;
  int64_t stride_ = 0;
};

}  // namespace planish::cpu
