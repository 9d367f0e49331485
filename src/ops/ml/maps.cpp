// Operators that take maps apart or put them together.
#include <algorithm>

#include "base/convert.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"
#include "ops/ml/lookup.hpp"

namespace planish {
namespace {

void require_map(const InferContext& ctx) {
  const Fact& input = ctx.fact(0);
  require(input.kind == Fact::Kind::map || input.kind == Fact::Kind::unknown,
          "the input must be a map, but is {}", input);
}

void infer_map_parts(InferContext& ctx) {
  require_map(ctx);
  ctx.set_dtype(0, ctx.fact(0).key_dtype);
  for (const size_t i : {0, 1}) ctx.set_shape(i, {Dim()});
}

void run_map_parts(KernelContext& ctx) {
  ctx.set_output(0, ctx.values()[0].map_keys());
  ctx.set_output(1, ctx.values()[0].map_values());
}

// Takes a map's keys and values, and the keys that are wanted. Those that the map lacks get zeros.
void infer_pick(InferContext& ctx) {
  ctx.set_dtype(0, ctx.dtype(1));
  ctx.set_shape(0, {1, ctx.shape(2, 1)[0]});
}

void run_pick(KernelContext& ctx) {
  const Tensor& values = ctx.input(1);
  const Tensor zero = Tensor::zeros(values.dtype(), {});
  Tensor& output = ctx.output(0);
  const Ints positions = positions_in(ctx.input(0), ctx.input(2));
  for (int64_t i = 0; i < output.size(); ++i) {
    const void* value = positions[i] < 0 ? zero.raw() : element_at(values, positions[i]);
    copy_elements(values.dtype(), value, element_at(output, i), 1);
  }
}

// The result of both is one row, as converters expect, though the specification calls it a vector.
Ids expand_dict_vectorizer(Builder& builder, const Node& node) {
  const Ids parts = builder.op("planish::MapParts", node.inputs, {}, 2);
  const Tensor vocabulary = listed_tensor(node.attrs, {"int64_vocabulary", "string_vocabulary"});
  require(builder.dtype(parts[0]) == vocabulary.dtype(), "the map has {} keys, but the vocabulary is {}",
          builder.dtype(parts[0]), vocabulary.dtype());
  return {builder.op("planish::PickByKey", {parts[0], parts[1], builder.add_constant(vocabulary)})};
}

Ids expand_cast_map(Builder& builder, const Node& node) {
  constexpr std::array kTypes{DType::float32, DType::string, DType::int64};
  const DType dtype = kTypes[choice_of(node.attrs, "cast_to", {"TO_FLOAT", "TO_STRING", "TO_INT64"})];
  const Ids parts = builder.op("planish::MapParts", node.inputs, {}, 2);
  const auto scalar = [&](int64_t value) { return builder.add_constant(tensor_of(Ints{value}, {})); };
  const bool is_dense = choice_of(node.attrs, "map_form", {"DENSE", "SPARSE"}) == 0;
  const ValueId wanted =
      is_dense ? builder.op("Unique", {parts[0]})
               : builder.op("Range", {scalar(0), scalar(node.attrs.get_int("max_map", 1)), scalar(1)});
  const ValueId values = builder.op("Cast", {parts[1]}, {{"to", dtype}});
  return {builder.op("planish::PickByKey", {parts[0], values, wanted})};
}

Tensor zip_keys(const Attributes& attrs) {
  return listed_tensor(attrs, {"classlabels_int64s", "classlabels_strings"});
}

void infer_zip_map(InferContext& ctx) {
  const Tensor keys = zip_keys(ctx.attrs());
  ctx.output(0).kind = Fact::Kind::map_sequence;
  ctx.output(0).key_dtype = keys.dtype();
  const Dims& shape = ctx.shape(0);
  require(keys.size() > 0 && (shape.size() == 1 || shape.size() == 2) && !differ(shape.back(), keys.size()),
          "needs rows of one value for each of {} keys, but the input's shape is {}", keys.size(), shape);
}

void run_zip_map(KernelContext& ctx) {
  const Tensor keys = zip_keys(ctx.attrs());
  // The input is only borrowed; all the maps share one copy of it.
  Tensor values = ctx.environment().allocate(ctx.input(0).dtype(), ctx.input(0).shape());
  convert(ctx.input(0), values);
  std::vector<Value> maps;
  maps.reserve(values.size() / keys.size());
  for (int64_t first = 0; first < values.size(); first += keys.size()) {
    maps.push_back(
        Value::map(keys, Tensor(values.dtype(), keys.shape(), element_at(values, first), values.owner())));
  }
  ctx.set_output(0, Value::sequence(std::move(maps)));
}

}  // namespace

OpList map_operators() {
  return {
      {.domain = "planish",
       .name = "MapParts",
       .outputs = {2},
       .infer = infer_map_parts,
       .run = run_map_parts,
       .takes_containers = true},
      {.domain = "planish", .name = "PickByKey", .inputs = {3}, .infer = infer_pick, .run = run_pick},
      {.domain = kMlDomain,
       .name = "CastMap",
       .attributes = "cast_to map_form max_map",
       .expand = expand_cast_map},
      {.domain = kMlDomain,
       .name = "DictVectorizer",
       .attributes = "int64_vocabulary string_vocabulary",
       .expand = expand_dict_vectorizer},
      {.domain = kMlDomain,
       .name = "ZipMap",
       .attributes = "classlabels_int64s classlabels_strings",
       .infer = infer_zip_map,
       .run = run_zip_map},
  };
}

}  // namespace planish
