// LinearAttention, whose state does not grow with the sequence.
#include <algorithm>
#include <cmath>

#include "base/cancellation.hpp"
#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/support/choice.hpp"
#include "ops/transformer/linear_attention.hpp"

namespace planish {
namespace {

using namespace linear_attention;
using Doubles = std::vector<double>;

void infer_linear_attention(InferContext& ctx) {
  const HeadCounts heads(ctx.attrs());
  const size_t rule = choice_of("update_rule", ctx.attrs().get_string("update_rule", "gated_delta"),
                                {"linear", "gated", "delta", "gated_delta"});
  require(ctx.has_input(kDecay) == (rule % 2 == 1),
          "decay must be given for the gated rules, and only for them");
  require(ctx.has_input(kBeta) == (rule >= 2), "beta must be given for the delta rules, and only for them");
  ctx.require_float(kQuery);
  ctx.require_same_dtype({kQuery, kKey, kValue, kDecay, kBeta});
  for (const size_t i : {1, 2}) ctx.set_dtype(i, ctx.dtype(ctx.has_input(kPastState) ? kPastState : kQuery));

  Dim batch, length;
  const auto width = [&](size_t i) {
    batch = unify(batch, ctx.shape(i, 3)[0], "the batch sizes");
    length = unify(length, ctx.shape(i)[1], "the sequence lengths");
    return ctx.shape(i)[2];
  };
  const auto head_size = [&](size_t i, int64_t count) {
    const Dim size = floor_div(width(i), count);
    require(size != 0 && !(size.is_constant() && size * count != width(i)), "cannot split {} into {} heads",
            ctx.shape(i), count);
    return size;
  };
  const Dim key_size =
      unify(head_size(kQuery, heads.query), head_size(kKey, heads.key), "the head sizes of query and key");
  const Dim value_size = head_size(kValue, heads.value);
  for (const auto& [i, other] : {std::pair{kDecay, key_size * heads.value}, {kBeta, 1}}) {
    if (!ctx.has_input(i)) continue;
    require(!differ(width(i), heads.value) || !differ(width(i), other),
            "the last axis of input {} must have size {} or {}", i, heads.value, other);
  }
  Dims state{batch, heads.value, key_size, value_size};
  for (size_t axis = 0; axis < state.size() && ctx.has_input(kPastState); ++axis) {
    state[axis] =
        unify(state[axis], ctx.shape(kPastState, 4)[axis], "the sizes of past_state and of the state");
  }
  ctx.set_shape(0, {batch, length, value_size * heads.output()});
  ctx.set_shape(1, state);
  state.insert(state.begin() + 1, length);
  ctx.set_shape(2, state);
}

/// One head's matrix, with a row for each feature of a key.
class State {
 public:
  State(int64_t rows, int64_t columns)
      : rows_(rows), columns_(columns), cells_(rows * columns), line_(columns) {}

  /// Starts from matrix `index` of a tensor, or from zeros.
  void load(const Tensor* states, int64_t index) {
    if (states == nullptr) return void(std::ranges::fill(cells_, 0));
    convert(states->dtype(), element_at(*states, index * size()), DType::float64, cells_.data(), size());
  }

  void store(Tensor& states, int64_t index) const {
    convert(DType::float64, cells_.data(), states.dtype(), element_at(states, index * size()), size());
  }

  /// A stride of 0 decays all rows alike.
  void decay(const float* logarithms, int64_t stride) {
    for (int64_t i = 0; i < rows_; ++i) {
      const double factor = std::exp(double{logarithms[i * stride]});
      for (double& cell : row(i)) cell *= factor;
    }
  }

  /// With a `rate`, moves what the key recalls towards the value; without, adds the value to it.
  void write(const float* key, const float* value, const float* rate) {
    if (rate != nullptr) recall(key);
    for (int64_t j = 0; j < columns_; ++j)
      line_[j] = rate != nullptr ? *rate * (value[j] - line_[j]) : value[j];
    for (int64_t i = 0; i < rows_; ++i) {
      const double* change = line_.data();
      for (double& cell : row(i)) cell += key[i] * *change++;
    }
  }

  void read(const float* query, double scale, float* result) {
    recall(query);
    for (int64_t j = 0; j < columns_; ++j) result[j] = static_cast<float>(scale * line_[j]);
  }

 private:
  int64_t size() const { return rows_ * columns_; }
  std::span<double> row(int64_t i) { return std::span(cells_).subspan(i * columns_, columns_); }

  void recall(const float* key) {
    std::ranges::fill(line_, 0);
    for (int64_t i = 0; i < rows_; ++i) {
      double* sum = line_.data();
      for (const double cell : row(i)) *sum++ += key[i] * cell;
    }
  }

  int64_t rows_, columns_;
  Doubles cells_, line_;
};

void run_linear_attention(KernelContext& ctx) {
  const HeadCounts heads(ctx.attrs());
  const int64_t batch = ctx.input(kQuery).dim(0), length = ctx.input(kQuery).dim(1);
  const int64_t key_size = ctx.input(kKey).dim(2) / heads.key,
                value_size = ctx.input(kValue).dim(2) / heads.value;
  const float given_scale = ctx.attrs().get_float("scale", 0);
  const double scale = given_scale != 0 ? given_scale : 1 / std::sqrt(static_cast<double>(key_size));
  const int64_t readers = heads.output() / heads.value;
  const bool decays_by_row = ctx.has_input(kDecay) && ctx.input(kDecay).dim(2) != heads.value;
  auto* output = ctx.output(0).data<float>();
  Tensor& present = ctx.output(1);
  Tensor* history = ctx.has_output(2) ? &ctx.output(2) : nullptr;

  State state(key_size, value_size);
  for (int64_t index = 0; index < batch * heads.value; ++index) {
    const int64_t head = index % heads.value, key_head = head / (heads.value / heads.key);
    state.load(ctx.has_input(kPastState) ? &ctx.input(kPastState) : nullptr, index);
    for (int64_t token = index / heads.value * length, end = token + length; token < end; ++token) {
      count_work(key_size * value_size);
      const auto at = [&](size_t input, int64_t offset) {
        return ctx.input(input).data<float>() + token * ctx.input(input).dim(2) + offset;
      };
      if (ctx.has_input(kDecay))
        state.decay(at(kDecay, decays_by_row ? head * key_size : head), decays_by_row ? 1 : 0);
      const float* rate = ctx.has_input(kBeta) ? at(kBeta, ctx.input(kBeta).dim(2) == 1 ? 0 : head) : nullptr;
      state.write(at(kKey, key_head * key_size), at(kValue, head * value_size), rate);
      for (int64_t reader = head * readers; reader < (head + 1) * readers; ++reader) {
        const int64_t query_head = reader / (heads.output() / heads.query);
        state.read(at(kQuery, query_head * key_size), scale,
                   output + (token * heads.output() + reader) * value_size);
      }
      if (history != nullptr) state.store(*history, token * heads.value + head);
    }
    state.store(present, index);
  }
}

}  // namespace

OpList linear_attention_operators() {
  return {
      {.name = "LinearAttention",
       .since = 27,
       .inputs = {3, 6},
       .outputs = {2, 3},
       .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads>=29",
       .infer = infer_linear_attention,
       .run = run_linear_attention,
       .widens = true},
  };
}

}  // namespace planish
