// Attention: by cuDNN where that applies, and else by our kernel for many queries or our kernel for few.
#include <algorithm>

#include "backends/cuda/steps/decoder.hpp"
#include "ops/support/permuted.hpp"
#include "passes/analysis/queries.hpp"

namespace planish::cuda {
namespace {

/// Up to this many, each query reads the keys for itself. A tile would be nearly empty.
constexpr int32_t kFewQueries = 4;

class AttentionStep {
 public:
  explicit AttentionStep(const BindRequest& request)
      : params_(params_of<AttentionParams>(request.node)),
        result_(permuted(request.output_shape(), inverse_permutation(params_.result_permutation))),
        strides_(Attention::kResult + 1, Ints(result_.size())),
        attention_{.scale = params_.scale,
                   .zeroes_nan = params_.zeroes_nan,
                   .zeroes_blind_rows = params_.zeroes_blind_rows} {
    const size_t batch_rank = result_.size() - 2;
    const int64_t queries = result_[batch_rank],
                  keys = StridedLayout(request, params_.values).shape.end()[-2];
    const int64_t depth = StridedLayout(request, params_.queries).shape.back();
    require(std::max(depth, result_.back()) <= Attention::kMaxDepth, "the heads are too deep");

    add_input(request, params_.queries, queries, depth);
    add_input(request, params_.keys, keys, depth);
    add_input(request, params_.values, keys, result_.back());
    add_input(request, {params_.mask}, queries, keys);
    add_input(request, {params_.first_keys}, queries, 1);
    add_input(request, {params_.end_keys}, queries, 1);
    strides_[Attention::kResult] =
        permuted(strides_of(request.output_shape()), inverse_permutation(params_.result_permutation));
    describe_matrix(Attention::kResult, queries, result_.back(), 0, request.outputs[0].dtype);

    Shape heads(result_.begin(), result_.end() - 2);
    attention_.grid = params_.group > 1 ? grouped_grid(heads) : grid_of(heads, strides_);
    flops_ = 2 * static_cast<double>(attention_.grid.count) * static_cast<double>(queries * keys) *
             static_cast<double>(depth + result_.back());
  }

  /// cuDNN's operation takes no mask, and does not promise what a row of NaN becomes.
  std::optional<Recipe> by_library() const {
    const Attention::Matrix& result = attention_.matrices[Attention::kResult];
    if (result_.size() != 4 || params_.mask || params_.has_key_ranges() || reads_cache_ ||
        params_.zeroes_nan || result.dtype == DType::float32 || result.rows <= kFewQueries)
      return std::nullopt;
    LibraryAttention call{.dtype = result.dtype, .scale = params_.scale};
    std::vector<Operand> inputs(inputs_.begin(), inputs_.begin() + Attention::kMask);
    for (const auto& [which, layout] : {std::pair{Attention::kQueries, &call.queries},
                                        {Attention::kKeys, &call.keys},
                                        {Attention::kValues, &call.values},
                                        {Attention::kResult, &call.result}}) {
      const Attention::Matrix& matrix = attention_.matrices[which];
      if (!matrix.has_vectors || matrix.dtype != result.dtype || matrix.rows == 0) return std::nullopt;
      *layout = {
          {result_[0], result_[1] / (is_shared(which) ? params_.group : 1), matrix.rows, matrix.columns}};
      for (size_t axis = 4; axis-- > 0;) {
        const int64_t stride = strides_[which][axis];
        if (stride == 0 && layout->sizes[axis] > 1) return std::nullopt;
        layout->strides[axis] = stride != 0 ? stride : layout->sizes[axis + 1] * layout->strides[axis + 1];
      }
      if (which != Attention::kResult) inputs[which].offset = matrix.start * element_size(matrix.dtype);
    }
    return Recipe{.kernel = "cuDNN", .launches = {{call, inputs}}, .flops = flops_, .may_compile = true};
  }

  Recipe by_own_kernel() const {
    const Attention::Matrix& result = attention_.matrices[Attention::kResult];
    if (result.rows > kFewQueries) return {"attention", {{attention_, inputs_}}, flops_};
    const int32_t keys = attention_.matrices[Attention::kKeys].rows;
    const SplitAttention split{attention_, std::max((keys - 1) / SplitAttention::kChunkKeys + 1, 1)};
    Recipe recipe{"split attention", {{split, inputs_}}, flops_};
    if (split.chunks == 1) return recipe;
    const int64_t records = int64_t{attention_.grid.count} * result.rows * split.chunks;
    const Operand scratch =
        recipe.add_scratch(records * (SplitAttention::kSums + result.columns), DType::float32);
    recipe.launches.front().output = scratch;
    recipe.launches.push_back({MergeChunks{split}, {scratch}});
    return recipe;
  }

 private:
  static bool is_shared(size_t which) { return which == Attention::kKeys || which == Attention::kValues; }

  /// In the order `Attention::kQueries` to `kEndKeys`.
  void add_input(const BindRequest& request, const StridedInput& input, int64_t rows, int64_t columns) {
    const size_t which = inputs_.size();
    inputs_.push_back(Operand::input(input.values));
    if (!input.values) return;
    StridedLayout layout(request, input);
    const DType stored = request.cache_type(input.values);
    const PagedLayout pages =
        stored != DType::undefined ? PagedLayout(request.input_shape(input.values), stored) : PagedLayout();
    if (stored != DType::undefined) {
      reads_cache_ = true;
      layout.strides = permuted(pages.strides, input.permutation);
      layout.start = pages.start;
    }
    Ints& strides = strides_[which];
    const size_t missing = strides.size() - layout.shape.size();
    for (size_t axis = 0; axis < layout.shape.size(); ++axis)
      strides[missing + axis] = layout.shape[axis] == 1 ? 0 : layout.strides[axis];
    if (which == Attention::kKeys) std::swap(strides.end()[-2], strides.back());
    describe_matrix(which, rows, columns, layout.start,
                    stored != DType::undefined ? stored : request.input_type(input.values));
    // A lone key may be broadcast.
    if (stored != DType::undefined && strides.end()[-2] != 0)
      attention_.matrices[which].page_stride = pages.page_stride;
  }

  void describe_matrix(size_t which, int64_t rows, int64_t columns, int64_t start, DType dtype) {
    const Ints& strides = strides_[which];
    const auto is_whole = [](int64_t count) { return count % kVector == 0; };
    attention_.matrices[which] = {static_cast<int32_t>(rows),
                                  static_cast<int32_t>(columns),
                                  static_cast<int32_t>(strides.end()[-2]),
                                  static_cast<int32_t>(strides.back()),
                                  static_cast<int32_t>(start),
                                  dtype,
                                  strides.back() == 1 && is_whole(columns) && is_whole(start) &&
                                      std::all_of(strides.begin(), strides.end() - 1, is_whole),
                                  static_cast<int32_t>(rows > kPageRows ? kPageRows * strides.end()[-2] : 0)};
  }

  /// With an axis for the heads within a group, along which keys and values stay as they are.
  Grid grouped_grid(const Shape& heads) const {
    std::vector<Ints> strides;
    for (const Ints& each : strides_) {
      strides.push_back(is_shared(strides.size()) ? Ints{each[0], each[1], 0}
                                                  : Ints{each[0], each[1] * params_.group, each[1]});
    }
    return grid_of(Shape{heads[0], heads[1] / params_.group, params_.group}, strides);
  }

  AttentionParams params_;
  /// Before its permutation.
  Shape result_;
  /// Of each matrix, along the axes of the result.
  std::vector<Ints> strides_;
  std::vector<Operand> inputs_;
  Attention attention_;
  double flops_ = 0;
  bool reads_cache_ = false;
};

Recipes describe_attention(const BindRequest& request) {
  const AttentionStep step(request);
  const std::optional<Recipe> library =
      request.node.is(ops::kFixedAttention) ? step.by_library() : std::nullopt;
  return library ? Recipes{*library, step.by_own_kernel()} : Recipes{step.by_own_kernel()};
}

}  // namespace

StepKinds attention_steps() {
  return {{ops::kAttention, describe_attention, false, infer_mixed_attention},
          {ops::kFixedAttention, describe_attention, false, infer_mixed_attention}};
}

}  // namespace planish::cuda
