// LabelEncoder and its kin, which all become planish::Lookup.
#include "ops/ml/lookup.hpp"
#include "ops/support/spelling.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "ops/families.hpp"
#include "ops/ml/common.hpp"
#include "ops/ml/order_key.hpp"
#include "ops/movement/common.hpp"

namespace planish {
namespace {

/// Strings as they are, and numbers as int64 that are equal when they are.
Tensor comparable(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) return tensor;
  if (!is_float(tensor.dtype())) return converted(tensor, DType::int64);
  Tensor keys(DType::int64, tensor.shape());
  std::ranges::transform(to_doubles(tensor), keys.data<int64_t>(), order_key);
  return keys;
}

void check_comparable(DType input, DType keys) {
  const bool same_kind =
      is_float(input) == is_float(keys) && (input == DType::string) == (keys == DType::string);
  require(same_kind, "cannot look up {} values among {} keys", input, keys);
}

Ints sorting_order(const Tensor& keys) {
  Ints order = axis_range(0, keys.size());
  dispatch<int64_t, std::string>(keys.dtype(), [&]<class T>(const T&) {
    const T* key = keys.data<T>();
    std::stable_sort(order.begin(), order.end(), [key](int64_t a, int64_t b) { return key[a] < key[b]; });
  });
  return order;
}

/// The elements in that order, with room for `spare` more.
Tensor reordered(const Tensor& vector, const Ints& order, int64_t spare = 0) {
  Tensor result(vector.dtype(), {std::ssize(order) + spare});
  for (int64_t i = 0; i < std::ssize(order); ++i) {
    copy_elements(vector.dtype(), element_at(vector, order[i]), element_at(result, i), 1);
  }
  return result;
}

/// The position of the last key that equals each element, or the number of keys where none does.
Ints search(const Tensor& sorted_keys, const Tensor& wanted) {
  Ints positions;
  positions.reserve(wanted.size());
  dispatch<int64_t, std::string>(sorted_keys.dtype(), [&]<class T>(const T&) {
    const std::span<const T> keys = sorted_keys.values<T>();
    for (const T& element : wanted.values<T>()) {
      const auto after = std::upper_bound(keys.begin(), keys.end(), element);
      positions.push_back(after != keys.begin() && after[-1] == element ? after - 1 - keys.begin()
                                                                        : std::ssize(keys));
    }
  });
  return positions;
}

void infer_lookup(InferContext& ctx) {
  ctx.set_dtype(0, ctx.dtype(2));
  ctx.set_shape(0, ctx.shape(0));
}

// The fallback, if there is one, is the value after the last key's.
void run_lookup(KernelContext& ctx) {
  const Tensor& values = ctx.input(2);
  Tensor& output = ctx.output(0);
  const Ints positions = search(ctx.input(1), comparable(ctx.input(0)));
  for (int64_t i = 0; i < output.size(); ++i) {
    require(positions[i] < values.size(), "element {} of the input is none of the known categories", i);
    copy_elements(values.dtype(), element_at(values, positions[i]), element_at(output, i), 1);
  }
}

Tensor default_value(const Attributes& attrs, DType dtype) {
  if (attrs.has("default_tensor")) return converted(listed_tensor(attrs, {"default_tensor"}), dtype);
  if (dtype == DType::string)
    return tensor_of(std::vector{std::string(attrs.get_string("default_string", "_Unused"))});
  if (is_float(dtype)) return scalar_tensor(attrs.get_float("default_float", -0.0F), dtype);
  return converted(tensor_of(Ints{attrs.get_int("default_int64", -1)}), dtype);
}

Ids encode(Builder& builder, const Node& node, const Tensor& keys, const Tensor& values) {
  return {emit_lookup(builder, node.input(0), keys, values, default_value(node.attrs, values.dtype()))};
}

/// From strings to integers or back, whichever the input is.
Ids translate(Builder& builder, const Node& node, const Tensor& strings, const Tensor& integers) {
  const bool from_strings = builder.dtype(node.input(0)) == DType::string;
  return from_strings ? encode(builder, node, strings, integers) : encode(builder, node, integers, strings);
}

Ids expand_label_encoder_1(Builder& builder, const Node& node) {
  const Tensor classes = tensor_of(node.attrs.get_strings("classes_strings"));
  return translate(builder, node, classes, tensor_of(axis_range(0, classes.size())));
}

Ids expand_label_encoder(Builder& builder, const Node& node) {
  return encode(
      builder, node, listed_tensor(node.attrs, {"keys_int64s", "keys_floats", "keys_strings", "keys_tensor"}),
      listed_tensor(node.attrs, {"values_int64s", "values_floats", "values_strings", "values_tensor"}));
}

Ids expand_category_mapper(Builder& builder, const Node& node) {
  return translate(builder, node, tensor_of(node.attrs.get_strings("cats_strings")),
                   tensor_of(node.attrs.get_ints("cats_int64s")));
}

Ids expand_one_hot_encoder(Builder& builder, const Node& node) {
  const Tensor categories = listed_tensor(node.attrs, {"cats_int64s", "cats_strings"});
  ValueId input = node.input(0);
  if (is_float(builder.dtype(input))) input = builder.op("Cast", {input}, {{"to", DType::int64}});
  const Tensor positions = tensor_of(axis_range(0, categories.size()));
  // OneHot gives zeros for a position past the last.
  const Tensor count = tensor_of(Ints{categories.size()});
  const ValueId found = emit_lookup(builder, input, categories, positions,
                                    node.attrs.get_bool("zeros", true) ? count : Tensor());
  return {builder.op("OneHot", {found, builder.add_constant(count),
                                builder.add_constant(tensor_of(std::vector<float>{0, 1}))})};
}

}  // namespace

ValueId emit_lookup(Builder& builder, ValueId input, const Tensor& keys, const Tensor& values,
                    const Tensor& fallback) {
  require(keys.size() == values.size(), "has {} keys but {} values", keys.size(), values.size());
  require(!fallback || fallback.size() == 1, "needs one default value, but has {}", fallback.size());
  check_comparable(builder.dtype(input), keys.dtype());
  const Tensor unsorted = comparable(keys);
  const Ints order = sorting_order(unsorted);
  Tensor table = reordered(values, order, fallback.size());
  if (fallback) copy_elements(table.dtype(), fallback.raw(), element_at(table, values.size()), 1);
  return builder.op("planish::Lookup",
                    {input, builder.add_constant(reordered(unsorted, order)), builder.add_constant(table)});
}

Ints positions_in(const Tensor& keys, const Tensor& wanted) {
  check_comparable(wanted.dtype(), keys.dtype());
  const Tensor unsorted = comparable(keys);
  Ints order = sorting_order(unsorted);
  Ints positions = search(reordered(unsorted, order), comparable(wanted));
  order.push_back(-1);
  for (int64_t& position : positions) position = order[position];
  return positions;
}

OpList lookup_operators() {
  return {
      {.domain = "planish", .name = "Lookup", .inputs = {3}, .infer = infer_lookup, .run = run_lookup},
      {.domain = kMlDomain,
       .name = "CategoryMapper",
       .attributes = "cats_int64s cats_strings default_int64 default_string",
       .expand = expand_category_mapper},
      {.domain = kMlDomain,
       .name = "LabelEncoder",
       .attributes = "classes_strings->keys_strings default_int64 default_string",
       .expand = expand_label_encoder_1},
      {.domain = kMlDomain,
       .name = "LabelEncoder",
       .since = 2,
       .attributes =
           "default_float default_int64 default_string default_tensor>=4 keys_floats keys_int64s "
           "keys_strings keys_tensor>=4 values_floats values_int64s values_strings values_tensor>=4",
       .expand = expand_label_encoder},
      {.domain = kMlDomain,
       .name = "OneHotEncoder",
       .attributes = "cats_int64s cats_strings zeros",
       .expand = expand_one_hot_encoder},
  };
}

}  // namespace planish
