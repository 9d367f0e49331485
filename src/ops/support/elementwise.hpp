// What elementwise operators share: broadcasting, of shapes, of data and of symbolic contents.
#pragma once

#include <utility>

#include "graph/operator.hpp"

namespace planish {

inline constexpr size_t kMaxOperands = 3;

/// A run of an output along which each operand either advances by one element or stands still.
struct Run {
  int64_t position = 0;
  int64_t length = 0;
  std::array<int64_t, kMaxOperands> starts{};
  std::array<int64_t, kMaxOperands> steps{};
};

/// Covers a tensor of `shape`, to which the operands broadcast. Allocates nothing.
void for_each_run(IntSpan shape, std::span<const Tensor* const> operands,
                  FunctionRef<void(const Run&)> visit);

namespace detail {

using BlockFunction = FunctionRef<void(const void* const* operands, void* results, int64_t count)>;

void map_blocks(Tensor& output, DType result_type, std::span<const Tensor* const> operands,
                DType operand_type, BlockFunction function);

}  // namespace detail

/// Fills `output` with `formula` of the operands, broadcast and converted to `Wide`. Numbers and bool of any
/// type go in and come out. Allocates nothing.
///
///     map_elements<double>(y, [](double a, double b) { return a + b; }, x, bias);
template <class Wide, class Formula, class... Operands>
void map_elements(Tensor& output, Formula formula, const Operands&... operands) {
  static_assert(sizeof...(Operands) <= kMaxOperands);
  [&]<size_t... kOperand>(std::index_sequence<kOperand...>) {
    using Result = decltype(formula((static_cast<void>(kOperand), Wide{})...));
    const std::array<const Tensor*, sizeof...(Operands)> list{&operands...};
    detail::map_blocks(output, dtype_of<Result>(), list, dtype_of<Wide>(),
                       [&](const void* const* blocks, void* results, int64_t count) {
                         for (int64_t i = 0; i < count; ++i) {
                           static_cast<Result*>(results)[i] =
                               formula(static_cast<const Wide*>(blocks[kOperand])[i]...);
                         }
                       });
  }(std::index_sequence_for<Operands...>{});
}

/// Throws where `shape` provably cannot be broadcast to `target`; `what` names it in the message.
void require_broadcasts_to(const Dims& shape, const Dims& target, std::string_view what);

/// If any input has symbolic contents, gives output 0 those that `formula` makes of them, element by
/// element. The output's shape must be set.
void map_symbolic(InferContext& ctx, FunctionRef<Dim(std::span<const Dim>)> formula);

}  // namespace planish
