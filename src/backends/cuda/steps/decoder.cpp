// Rotary embedding, and appending to a cache.
#include "backends/cuda/steps/decoder.hpp"

#include "ops/transformer/rotate.hpp"
#include "runtime/state/kv_cache.hpp"

namespace planish::cuda {
namespace {

static_assert(kPageRows == CacheLayout::kPageRows);

Recipes describe_rotate(const BindRequest& request) {
  Shape rows = request.output_shape();
  const Ints data_strides = broadcast_strides(request.input_shape(0), rows);
  const int64_t size = std::exchange(rows.back(), request.input_shape(1).back()), angles = rows.back();
  const Ints table_strides = broadcast_strides(request.input_shape(1), rows);
  rows.pop_back();
  const bool per_feature = request.node.attrs.get_bool("per_feature");
  const Rotation rotation{grid_of(rows, {data_strides, table_strides}), static_cast<int32_t>(size),
                          static_cast<int32_t>(per_feature ? angles / 2 : angles), per_feature,
                          request.node.attrs.get_bool("interleaved")};
  return {{"rotary", {{rotation, inputs_of(request)}}}};
}

Recipes describe_append(const BindRequest& request) {
  const AppendParams params = ops::kAppend.params(request.node);
  const Shape shape = request.output_shape(), heads(shape.begin(), shape.end() - 2);
  const StridedLayout fresh(request, params.fresh);
  const auto narrow = [](int64_t size) { return static_cast<int32_t>(size); };
  const DType dtype = request.outputs[0].dtype,
              stored = params.past ? request.cache_type(params.past) : DType::undefined;
  CacheAppend append{.heads = grid_of(heads, {fresh.strides}),
                     .heads_each = narrow(product(heads, 1, heads.size())),
                     .fresh_rows = narrow(fresh.shape.end()[-2]),
                     .fresh_row_stride = narrow(fresh.strides.end()[-2]),
                     .fresh_column_stride = narrow(fresh.strides.back()),
                     .past_rows = narrow(params.past ? request.input_shape(params.past).end()[-2] : 0),
                     .rows = narrow(shape.end()[-2]),
                     .columns = narrow(shape.back()),
                     .head_stride = narrow(shape.end()[-2] * shape.back()),
                     .page_stride = narrow(kPageRows * shape.back()),
                     .is_in_place = stored != DType::undefined,
                     .dtype = dtype,
                     .stored = dtype};
  if (append.is_in_place) {
    const PagedLayout pages(shape, stored);
    append.first_row = params.kept ? 0 : append.past_rows;
    append.start = pages.start;
    append.head_stride = kPageRows * append.columns;
    append.page_stride = pages.page_stride;
    append.stored = stored;
  }
  Recipe recipe{append.is_in_place ? "cache append" : "cache copy"};
  if (append.rows > append.first_row)
    recipe.launches = {
        {append,
         {Operand::input(params.fresh.values), Operand::input(params.past), Operand::input(params.kept)}}};
  return {recipe};
}

}  // namespace

PagedLayout::PagedLayout(const Shape& shape, DType stored) {
  const CacheLayout cache(shape, stored);
  const size_t element = element_size(stored);
  // The last page may take it past what the shape alone would.
  if (cache.bytes_for(shape.end()[-2]) / element > INT32_MAX) throw Undetermined{};
  Shape page = shape;
  page.end()[-2] = kPageRows;
  strides = strides_of(page);
  start = static_cast<int32_t>(cache.offset(0, 0) / element);
  page_stride = static_cast<int32_t>(cache.page_bytes() / element);
}

StepKinds decoder_steps() {
  return {{kRotate, describe_rotate, false, nullptr,
           [](const InferContext& ctx) { return ctx.dtype(0) == DType::float32; }},
          {ops::kAppend, describe_append, false, infer_append}};
}

}  // namespace planish::cuda
