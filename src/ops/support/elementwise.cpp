#include "ops/support/elementwise.hpp"

#include <algorithm>

#include "base/convert.hpp"

namespace planish {
namespace {

struct Axis {
  int64_t extent = 1;
  std::array<int64_t, kMaxOperands> strides{};
};

/// Innermost first, with neighbours merged wherever every operand allows it. Returns how many there are.
size_t merge_axes(IntSpan shape, std::span<const Tensor* const> operands, std::span<Axis> axes) {
  std::array<int64_t, kMaxOperands> dense{1, 1, 1};
  size_t count = 0;
  for (size_t back = 1; back <= shape.size(); ++back) {
    Axis axis{.extent = shape[shape.size() - back]};
    bool continues = count > 0;
    for (size_t i = 0; i < operands.size(); ++i) {
      const Shape& own = operands[i]->shape();
      const int64_t extent = back <= own.size() ? own[own.size() - back] : 1;
      require(extent == 1 || extent == axis.extent, "cannot broadcast {} to {}", own, shape);
      axis.strides[i] = extent == 1 ? 0 : dense[i];
      dense[i] *= extent;
      continues = continues && axis.strides[i] == axes[count - 1].strides[i] * axes[count - 1].extent;
    }
    if (continues) {
      axes[count - 1].extent *= axis.extent;
    } else if (axis.extent != 1) {
      axes[count++] = axis;
    }
  }
  return std::max<size_t>(count, 1);
}

// Symbolic arithmetic does not wrap, so it keeps away from constants that could make the real thing do so.
bool is_modest(const Dim& dim) {
  return !dim.is_constant() || (dim.value() > INT32_MIN && dim.value() < INT32_MAX);
}

}  // namespace

void for_each_run(IntSpan shape, std::span<const Tensor* const> operands,
                  FunctionRef<void(const Run&)> visit) {
  const int64_t size = element_count(shape);
  if (size == 0) return;
  std::array<Axis, kMaxRank> axes;
  const size_t rank = merge_axes(shape, operands, axes);
  std::array<int64_t, kMaxRank> index{};
  for (Run run{.length = axes[0].extent, .steps = axes[0].strides}; run.position < size;
       run.position += run.length) {
    visit(run);
    for (size_t axis = 1; axis < rank; ++axis) {
      const bool wraps = ++index[axis] == axes[axis].extent;
      for (size_t i = 0; i < operands.size(); ++i) {
        run.starts[i] += axes[axis].strides[i] * (wraps ? 1 - axes[axis].extent : 1);
      }
      if (!wraps) break;
      index[axis] = 0;
    }
  }
}

void detail::map_blocks(Tensor& output, DType result_type, std::span<const Tensor* const> operands,
                        DType operand_type, BlockFunction function) {
  constexpr int64_t kBlock = 256;
  struct alignas(double) Block : std::array<std::byte, kBlock * sizeof(double)> {};
  std::array<Block, kMaxOperands> blocks;
  const std::array<const void*, kMaxOperands> addresses{blocks[0].data(), blocks[1].data(), blocks[2].data()};
  Block results;
  for_each_run(output.shape(), operands, [&](const Run& run) {
    for (int64_t done = 0; done < run.length; done += kBlock) {
      const std::array count{std::min(kBlock, run.length - done)};
      for (size_t i = 0; i < operands.size(); ++i) {
        const DType dtype = operands[i]->dtype();
        if (run.steps[i] != 0) {
          convert(dtype, element_at(*operands[i], run.starts[i] + done), operand_type, blocks[i].data(),
                  count[0]);
        } else if (done == 0) {
          convert(dtype, element_at(*operands[i], run.starts[i]), operand_type, results.data(), 1);
          strided_copy(operand_type, count, results.data(), std::array<int64_t, 1>{0}, blocks[i].data(),
                       std::array<int64_t, 1>{1});
        }
      }
      function(addresses.data(), results.data(), count[0]);
      convert(result_type, results.data(), output.dtype(), element_at(output, run.position + done), count[0]);
    }
  });
}

void require_broadcasts_to(const Dims& shape, const Dims& target, std::string_view what) {
  bool fits = shape.size() <= target.size();
  for (size_t back = 1; fits && back <= shape.size(); ++back) {
    const Dim& dim = shape[shape.size() - back];
    fits = !differ(dim, 1) || !differ(dim, target[target.size() - back]);
  }
  require(fits, "{} has the shape {}, which does not broadcast to {}", what, shape, target);
}

void map_symbolic(InferContext& ctx, FunctionRef<Dim(std::span<const Dim>)> formula) {
  bool any_symbolic = false;
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    const DType dtype = ctx.dtype(i);
    if (dtype != DType::int64 && dtype != DType::int32 && dtype != DType::boolean) return;
    any_symbolic = any_symbolic || ctx.fact(i).elements;
  }
  if (!any_symbolic || !ctx.output(0).is_concrete()) return;
  const Shape shape = to_shape(*ctx.output(0).shape);
  const int64_t size = element_count(shape);
  if (size == 0 || size > kMaxSymbolicElements) return;

  std::vector<Dims> contents;
  std::vector<Ints> strides;
  for (size_t i = 0; i < ctx.input_count(); ++i) {
    if (!is_concrete(ctx.shape(i))) return;
    contents.push_back(ctx.elements(i));
    strides.push_back(broadcast_strides(to_shape(ctx.shape(i)), shape));
  }
  Dims results;
  Dims arguments(contents.size());
  Ints index(shape.size());
  do {
    for (size_t i = 0; i < arguments.size(); ++i) arguments[i] = contents[i][offset_of(index, strides[i])];
    const Dim result = std::ranges::all_of(arguments, is_modest) ? formula(arguments) : Dim();
    results.push_back(is_modest(result) ? result : Dim());
  } while (planish::advance(index, shape));
  ctx.output(0).elements = std::move(results);
}

}  // namespace planish
