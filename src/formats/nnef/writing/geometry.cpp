// The forms of Slice, Gather, Pad, Resize and ConvTranspose that NNEF lacks, in terms of those that it has.
#include "ops/movement/geometry.hpp"

#include <algorithm>

#include "base/convert.hpp"
#include "base/dtype.hpp"
#include "formats/nnef/identifiers.hpp"
#include "formats/nnef/writing/lowering.hpp"
#include "ops/movement/resize.hpp"
#include "ops/nn/window.hpp"
#include "ops/support/spelling.hpp"

namespace planish::nnef {
namespace {

// Bounds the tables that stand for one axis, whose size the model is free to state.
constexpr int64_t kLongestTable = int64_t{1} << 20;

Term gathered(Term x, size_t axis, const Ints& positions) {
  return x.op("Gather", {x.ints(positions)}, {{"axis", axis}});
}

/// The readers of NNEF disagree on where a negative stride starts.
Term forward_slice(Builder& builder, const Node& node) {
  const std::vector<SliceAxis> parts = slice_axes(InputFacts(builder, node));
  if (std::ranges::all_of(parts, [](const SliceAxis& part) { return part.step.value() > 0; })) return {};
  Term x(builder, node.input(0));
  for (size_t axis = 0; axis < parts.size(); ++axis) {
    const auto& [start, length, step] = parts[axis];
    if (step == 1 && length == x.shape()[axis]) continue;
    if (length.value() > kLongestTable) return {};
    Ints positions;
    for (int64_t i = 0; i < length.value(); ++i) positions.push_back(start.value() + i * step.value());
    x = gathered(x, axis, positions);
  }
  return x;
}

/// With constant indices of int64, counted from the start.
Term plain_gather(const Node& node, Term x, Term indices) {
  const Tensor* const fixed = x.builder().constant(indices.id());
  if (fixed == nullptr || fixed->size() == 0) return {};
  Ints positions = to_ints(*fixed);
  if (fixed->dtype() == DType::int64 && std::ranges::min(positions) >= 0) return {};
  for (int64_t& position : positions) {
    if (position < 0) position += x.dim(node.attrs.get_int("axis", 0)).value();
  }
  return x.op("Gather", {x.ints(positions).reshape(fixed->shape())}, node.attrs);
}

/// With amounts for every axis, none of them negative.
Term plain_pad(Builder& builder, const Node& node) {
  const std::vector<PadAxis> amounts = pad_axes(InputFacts(builder, node));
  Term x(builder, node.input(0));
  Ints pads(2 * amounts.size());
  for (size_t axis = 0; axis < amounts.size(); ++axis) {
    const int64_t before = amounts[axis].before.value();
    const int64_t after = amounts[axis].after.value();
    pads[axis] = std::max<int64_t>(before, 0);
    pads[amounts.size() + axis] = std::max<int64_t>(after, 0);
    if (before >= 0 && after >= 0) continue;
    x = x.slice(static_cast<int64_t>(axis), x.ints({pads[axis] - before}),
                x.ints({after < 0 ? after : INT64_MAX}));
  }
  if (x.id() == node.input(0) && node.input(3) == kNoValue) return {};
  return x.op("Pad", {x.ints(pads), Term(builder, node.input(2))}, node.attrs);
}

/// Those of the node, with 1 in place of each symbolic size that stays as it is.
std::vector<ResizeAxis> resize_tables(Builder& builder, const Node& node) {
  std::vector<Fact> facts(node.inputs.size());
  std::vector<const Fact*> inputs(facts.size());
  for (size_t i = 0; i < facts.size(); ++i) {
    if (node.inputs[i] != kNoValue) inputs[i] = &(facts[i] = builder.fact(node.inputs[i]));
  }
  Dims shape = builder.shape(node.input(0));
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const Dim& size = builder.shape(node.output())[axis];
    if (!size.is_constant() && size == shape[axis]) {
      shape[axis] = 1;
    } else if (std::max(size.value(), shape[axis].value()) > kLongestTable) {
      throw Undetermined{};
    }
  }
  facts[0] = Fact::tensor(facts[0].dtype, shape);
  if (auto& sizes = facts.back().elements; facts.size() == 4 && sizes)
    std::ranges::replace_if(*sizes, [](const Dim& size) { return !size.is_constant(); }, 1);
  return resize_axes(InferContext(node, inputs, {}));
}

/// Along each axis in turn, a weighted sum of gathers.
Term spelt_resize(Builder& builder, const Node& node) {
  Term x(builder, node.input(0));
  if (upsampling_of(node.attrs, x.shape(), builder.shape(node.output()), builder.constant(node.input(2))))
    return {};
  const std::vector<ResizeAxis> tables = resize_tables(builder, node);
  for (size_t axis = 0; axis < tables.size(); ++axis) {
    const ResizeAxis& table = tables[axis];
    if (!table.outside.empty() || table.output_size == 0 || (table.taps > 1 && !is_float(x.dtype())))
      return {};
    Shape along(x.rank(), 1);
    along[axis] = table.output_size;
    Term sum;
    for (int64_t tap = 0; tap < table.taps; ++tap) {
      Ints sources;
      std::vector<double> weights;
      for (int64_t i = tap; i < std::ssize(table.sources); i += table.taps) {
        sources.push_back(table.sources[i]);
        weights.push_back(table.weights[i]);
      }
      Term share = gathered(x, axis, sources);
      if (table.taps > 1)
        share = share * Term(builder, builder.add_constant(tensor_of(weights, along))).cast(x.dtype());
      sum = plus(sum, share);
    }
    if (sum) x = sum;
  }
  return x;
}

/// With given pads and nothing else: tract takes an output shape only if the batch is fixed too. Output
/// padding trims less from the end, and beyond that adds positions that hold the bias alone.
Term plain_transposed_convolution(const Node& node, Term x, Term filter, Term bias) {
  const Window window =
      Window::of_transposed_convolution(node.attrs, spatial_sizes(to_shape(filter.shape())));
  const bool is_given = window.padding == Window::Padding::given && window.output_shape.empty();
  if (is_given && std::ranges::max(window.output_padding) == 0) return {};
  Ints pads =
      is_given ? window.pads : window.resolved_pads(to_shape({x.shape().begin() + 2, x.shape().end()}));
  Ints added(2 * x.rank());
  for (size_t axis = 0; axis < window.rank(); ++axis) {
    const int64_t after = pads[window.rank() + axis] - window.output_padding[axis];
    pads[window.rank() + axis] = std::max<int64_t>(after, 0);
    added[x.rank() + 2 + axis] = std::max<int64_t>(-after, 0);
  }
  const Attributes attrs{{"pads", pads},
                         {"strides", window.strides},
                         {"dilations", window.dilations},
                         {"group", node.attrs.get_int("group", 1)}};
  if (std::ranges::max(added) == 0) return x.op("ConvTranspose", {filter, bias}, attrs);
  const Term padded = x.op("ConvTranspose", {filter}, attrs).op("Pad", {x.ints(added)});
  return bias ? padded + bias.unsqueeze(axis_range(1, x.rank() - 1)) : padded;
}

Term spelt_blocks(const Node& node, Term x) {
  const int64_t block = node.attrs.get_int("blocksize");
  const Shape in = to_shape({x.shape().begin() + 1, x.shape().end()});
  if (node.is("SpaceToDepth")) {
    return x.reshape({0, in[0], in[1] / block, block, in[2] / block, block})
        .transpose({0, 3, 5, 1, 2, 4})
        .reshape({0, in[0] * block * block, in[1] / block, in[2] / block});
  }
  const int64_t depth = in[0] / block / block;
  const Term tiled = node.attrs.get_string("mode", "DCR") == "DCR"
                         ? x.reshape({0, block, block, depth, in[1], in[2]}).transpose({0, 3, 4, 1, 5, 2})
                         : x.reshape({0, depth, block, block, in[1], in[2]}).transpose({0, 1, 4, 2, 5, 3});
  return tiled.reshape({0, depth, in[1] * block, in[2] * block});
}

}  // namespace

std::optional<Upsampling> upsampling_of(const Attributes& attrs, const Dims& from, const Dims& to,
                                        const Tensor* scales) {
  if (from.size() < 3 || attrs.has("axes") ||
      attrs.get_string("keep_aspect_ratio_policy", "stretch") != "stretch")
    return {};
  const std::vector<double> given = scales != nullptr ? to_doubles(*scales) : std::vector<double>();
  Ints factors;
  for (size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 0) return {};
    const Dim factor = !given.empty()           ? Dim(static_cast<int64_t>(given[axis]))
                       : from[axis] == to[axis] ? Dim(1)
                                                : floor_div(to[axis], from[axis]);
    if (!factor.is_constant() || factor == 0 || from[axis] * factor != to[axis] || (axis < 2 && factor != 1))
      return {};
    if (!given.empty() && given[axis] != static_cast<double>(factor.value())) return {};
    if (axis >= 2) factors.push_back(factor.value());
  }
  const std::string_view mode = attrs.get_string("mode", "nearest");
  const std::string_view mapping = attrs.get_string("coordinate_transformation_mode", "half_pixel");
  const std::string_view rounding = attrs.get_string("nearest_mode", "round_prefer_floor");
  const bool is_centred = is_among(mapping, " half_pixel pytorch_half_pixel half_pixel_symmetric ");
  if (mode == "nearest" &&
      (is_centred ? rounding.starts_with("round") : mapping == "asymmetric" && rounding == "floor"))
    return Upsampling{factors, ""};
  if (mode != "linear") return {};
  if (is_centred || mapping == "asymmetric")
    return Upsampling{factors, is_centred ? "symmetric" : "asymmetric"};
  if (mapping == "align_corners") return Upsampling{factors, "aligned"};
  return {};
}

Term lower_geometry(Builder& builder, const Node& node) {
  const auto [x, second, third] = input_terms<3>(builder, node);
  if (node.is("Slice")) return forward_slice(builder, node);
  if (node.is("Gather")) return plain_gather(node, x, second);
  if (node.is("Pad")) return plain_pad(builder, node);
  if (node.is("Resize")) return spelt_resize(builder, node);
  if (node.is("ConvTranspose")) return plain_transposed_convolution(node, x, second, third);
  if (node.is("DepthToSpace") || node.is("SpaceToDepth")) return spelt_blocks(node, x);
  return {};
}

}  // namespace planish::nnef
