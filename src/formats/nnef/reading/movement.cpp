// Reading the operations that bring tensors in and move their elements.
#include <algorithm>

#include "base/dtype.hpp"
#include "formats/nnef/files.hpp"
#include "formats/nnef/reading/call.hpp"
#include "formats/nnef/tensor_file.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

Item external(const Call& call) {
  Dims shape;
  for (const Item& size : call["shape"].as_list()) {
    if (size.is_number()) require(size.as_int() >= 0, "a size cannot be {}", size.integer);
    shape.push_back(size.is_number()                  ? Dim(size.integer)
                    : size.kind == Item::Kind::symbol ? Dim::symbol(size.text)
                                                      : Dim());
  }
  require(shape.size() <= kMaxRank, "a tensor may have {} axes", kMaxRank);
  const DType dtype =
      call.has("datum_type") ? type_named(call["datum_type"].as_string()) : generic_type(call.type);
  return Item::of({call.builder, call.builder.add_input(Fact::tensor(dtype, shape))});
}

Item variable(const Call& call) {
  const std::string& label = call["label"].as_string();
  const Tensor tensor = call.program.variable(label);
  const Ints shape = call["shape"].as_ints();
  // tract declares every variable a scalar, whatever its file holds.
  const bool fits_type = call.type == "integer" ? is_integer(tensor.dtype())
                                                : call.type != "logical" || tensor.dtype() == DType::boolean;
  if (tensor.shape() != shape || !fits_type) {
    fail(ErrorCode::invalid_model, "{} holds {}{}, but is declared as {}{}", file_of(label), tensor.dtype(),
         to_string(tensor.shape()), call.type, to_string(shape));
  }
  return Item::of({call.builder, call.builder.add_constant(tensor)});
}

Item constant(const Call& call) {
  Term values = call.tensor("value");
  if (!call.type.empty() && call.type != "?") values = values.cast(generic_type(call.type));
  const Term shape = call.tensor("shape");
  return Item::of(product(values.shape()) == 1 ? values.reshape({}).op("Expand", {shape})
                                               : values.op("Reshape", {shape}));
}

Item cast(const Call& call) {
  return Item::of(call.tensor("input").cast(call.has("to") ? type_named(call["to"].as_string())
                                                           : generic_type(call.type)));
}

/// The size that a tensor of one element is known to hold, or else an unknown.
Dim size_in(const Item& item, Builder& builder) {
  if (item.is_number()) return item.as_int();
  if (item.kind == Item::Kind::symbol) return Dim::symbol(item.text);
  const std::optional<Dims>& elements = builder.fact(item.as_tensor(builder).id()).elements;
  return elements && elements->size() == 1 ? elements->front() : Dim();
}

Item reshape(const Call& call) {
  const Term x = call.tensor("input");
  const auto rank = static_cast<int64_t>(x.rank());
  const int64_t first = call.integer("axis_start", 0);
  const int64_t count = call.integer("axis_count", -1);
  require(first >= 0 && first <= rank && count >= -1 && count <= rank - first,
          "the axes to replace are not among the {}", rank);
  // As in ONNX, a 0 keeps the size that is there.
  Items target(static_cast<size_t>(first), Item::whole(0));
  for (const Item& size : call["shape"].as_list()) {
    const auto axis = std::ssize(target);
    const bool is_kept = !size.is_number() && axis < rank && size_in(size, call.builder) == x.dim(axis);
    target.push_back(is_kept ? Item::whole(0) : size);
  }
  for (int64_t axis = count < 0 ? rank : first + count; axis < rank; ++axis) {
    target.push_back(x.dim(axis).is_constant() ? Item::whole(x.dim(axis).value()) : Item::of(x.size(axis)));
  }
  return Item::of(x.op("Reshape", {Item::list(target).as_tensor(call.builder)}));
}

Item with_axes(const Call& call) {
  const Term x = call.tensor("input");
  return Item::of(call["axes"].as_list().empty() ? x : x.op(call.onnx, {call.tensor("axes")}));
}

Item transpose(const Call& call) {
  const Term x = call.tensor("input");
  Ints axes = call["axes"].as_ints();
  while (axes.size() < x.rank()) axes.push_back(std::ssize(axes));
  return Item::of(x.transpose(axes));
}

Item concat(const Call& call) {
  Ids parts;
  for (const Item& value : call["values"].as_list()) parts.push_back(value.as_tensor(call.builder).id());
  return Item::of({call.builder, call.builder.op("Concat", parts, {{"axis", call["axis"].as_int()}})});
}

Item split(const Call& call) {
  const Term x = call.tensor("value");
  const int64_t axis = call["axis"].as_int();
  Ints sizes = call["ratios"].as_ints();
  Dim total = 0;
  for (const int64_t ratio : sizes) total = total + ratio;
  require(total.value() > 0, "the ratios must be positive");
  for (int64_t& size : sizes) size = (Dim(size) * (x.dim(axis).value() / total.value())).value();
  Items parts;
  for (const ValueId id :
       call.builder.op("Split", ids_of({x, x.ints(sizes)}), {{"axis", axis}}, sizes.size())) {
    parts.push_back(Item::of({call.builder, id}));
  }
  return Item::list(parts);
}

Item slice(const Call& call) {
  const Term x = call.tensor("input");
  Items ends = call["end"].as_list();
  Ints steps = call.ints("stride");
  if (steps.empty()) steps.resize(ends.size(), 1);
  // An end of 0 means "to the end", unless some stride says otherwise.
  if (std::ranges::count(steps, 1) == std::ssize(steps)) {
    for (Item& end : ends) {
      if (end.is_number() && end.as_int() == 0) end = Item::whole(INT64_MAX);
    }
  }
  return Item::of(x.op("Slice", {call.tensor("begin"), Item::list(ends).as_tensor(call.builder),
                                 call.tensor("axes"), x.ints(steps)}));
}

Item pad(const Call& call) {
  return Item::of(padded(call.tensor("input"), pads_of(call["padding"].as_list()),
                         call.string("border", "constant"), call.real("value", 0)));
}

Item tile(const Call& call) {
  return Item::of(call.tensor("input").op("Tile", {call.tensor("repeats")}));
}

Item broadcast(const Call& call) {
  return Item::of(call.tensor("input").op("Expand", {call.tensor("shape")}));
}

Item gather(const Call& call) {
  return Item::of(
      call.tensor("input").op(call.onnx, {call.tensor("indices")}, {{"axis", call.integer("axis", 0)}}));
}

Item shape_of(const Call& call) {
  return Item::of(call.tensor("input").op("Shape"));
}

}  // namespace

std::span<const Operation> movement_operations() {
  static constexpr auto kOperations = std::to_array<Operation>({
      {"external", "shape", external},
      {"tract_core_external", "shape datum_type", external},
      {"variable", "shape label", variable},
      {"constant", "shape value", constant},
      {"cast", "input", cast},
      {"tract_core_cast", "input to", cast},
      {"reshape", "input shape axis_start axis_count", reshape},
      {"squeeze", "input axes", with_axes, "Squeeze"},
      {"unsqueeze", "input axes", with_axes, "Unsqueeze"},
      {"transpose", "input axes", transpose},
      {"concat", "values axis", concat},
      {"split", "value axis ratios", split},
      {"slice", "input axes begin end stride", slice},
      {"pad", "input padding border value", pad},
      {"tile", "input repeats", tile},
      {"tract_core_broadcast", "input shape", broadcast},
      {"gather", "input indices axis", gather, "Gather"},
      {"tract_core_gather", "input indices axis", gather, "Gather"},
      {"tract_core_gather_elements", "input indices axis", gather, "GatherElements"},
      {"tract_core_shape_of", "input", shape_of},
  });
  return kOperations;
}

}  // namespace planish::nnef
