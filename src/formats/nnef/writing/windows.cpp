// The calls for convolutions, pools, padding and upsampling.
#include <algorithm>
#include <cmath>

#include "base/convert.hpp"
#include "formats/nnef/filters.hpp"
#include "formats/nnef/writing/lowering.hpp"
#include "formats/nnef/writing/statements.hpp"
#include "ops/movement/geometry.hpp"
#include "ops/nn/window.hpp"

namespace planish::nnef {
namespace {

/// From all the beginnings and then all the ends.
std::string padding(const Ints& pads, size_t unpadded = 0) {
  Words pairs(unpadded, "(0, 0)");
  for (size_t i = 0; i < pads.size() / 2; ++i)
    pairs.push_back(text("({}, {})", pads[i], pads[i + pads.size() / 2]));
  need(std::ranges::all_of(pads, [](int64_t pad) { return pad >= 0; }), "negative padding");
  return text("[{}]", fmt::join(pairs, ", "));
}

/// A real needs its point, and tract takes no "+" in an exponent.
std::string real(double value) {
  std::string digits = text("{:.8e}", value);
  std::erase(digits, '+');
  return digits;
}

Ints pads_of(const Statements& statements, const Node& node, const Window& window) {
  if (window.padding == Window::Padding::given && !window.ceil_mode) return window.pads;
  const Dims& image = statements.shape(node.input(0));
  const Shape in = to_shape({image.begin() + 2, image.end()});
  Ints pads = window.resolved_pads(in);
  for (size_t i = 0; i < in.size() && window.ceil_mode; ++i) {
    const int64_t reach =
        (statements.shape(node.output())[i + 2].value() - 1) * window.strides[i] + window.extent(i);
    pads[in.size() + i] = std::max<int64_t>(reach - in[i] - pads[i], 0);
  }
  return pads;
}

/// ONNX and the standard list a transposed filter's inputs first, and tract its outputs.
std::string outputs_first(Statements& statements, ValueId filter, int64_t groups) {
  Graph scratch;
  Builder builder(scratch);
  const Term weights(builder, builder.add_constant(statements.constant(filter)));
  return statements.variable(*builder.constant(with_filter_sides_swapped(weights, groups).id()));
}

std::string convolution(Statements& statements, const Node& node, const std::string& x) {
  const bool is_tract = statements.output().is_tract;
  const bool is_transposed = node.is("ConvTranspose");
  const Shape filter = to_shape(statements.shape(node.input(1)));
  const int64_t groups = node.attrs.get_int("group", 1);
  const Window window = is_transposed ? Window::of_transposed_convolution(node.attrs, spatial_sizes(filter))
                                      : Window::of_convolution(node.attrs, spatial_sizes(filter));
  if (is_transposed && (window.padding != Window::Padding::given || !window.output_shape.empty()))
    throw Undetermined{};
  Words operands{x, is_transposed && is_tract ? outputs_first(statements, node.input(1), groups)
                                              : statements.name(node.input(1))};
  if (const ValueId bias = node.input(2); bias != kNoValue) {
    operands.push_back(is_tract ? statements.name(bias)
                                : statements.emit(text("unsqueeze({}, axes = [0])", statements.name(bias))));
  }
  return text("{}({}, border = 'constant', padding = {}, stride = {}, dilation = {}, groups = {})",
              is_transposed ? "deconv" : "conv", fmt::join(operands, ", "),
              padding(pads_of(statements, node, window)), list(window.strides), list(window.dilations),
              groups);
}

std::string pool(Statements& statements, const Node& node, std::string x) {
  const Window window = Window::of_pool(node.attrs);
  Ints pads = pads_of(statements, node, window);
  // tract's averages never count padding, so the zeros are put there first. What `ceil_mode` adds never
  // counts.
  const Ints zeros = window.ceil_mode ? window.pads : pads;
  if (node.attrs.get_bool("count_include_pad") && std::ranges::max(zeros) > 0) {
    x = statements.emit(
        text("pad({}, padding = {}, border = 'constant', value = 0.0)", x, padding(zeros, 2)));
    for (size_t i = 0; i < pads.size(); ++i) pads[i] = std::max<int64_t>(pads[i] - zeros[i], 0);
  }
  const auto all_axes = [](Ints values) {
    values.insert(values.begin(), 2, 1);
    return list(values);
  };
  return text("{}_pool({}, size = {}, border = 'ignore', padding = {}, stride = {}, dilation = {})",
              node.is("MaxPool") ? "max" : "avg", x, all_axes(window.kernel), padding(pads, 2),
              all_axes(window.strides), all_axes(window.dilations));
}

std::string pad(const Statements& statements, const Node& node, const std::string& x) {
  const bool is_tract = statements.output().is_tract;
  if (node.input(3) != kNoValue) throw Undetermined{};
  const Ints pads = to_ints(statements.constant(node.input(1)));
  const PadMode mode = pad_mode(node.attrs);
  need(mode != PadMode::wrap, "padding that wraps round");
  if (mode == PadMode::edge)
    return text("pad({}, padding = {}, border = '{}')", x, padding(pads),
                is_tract ? "replicated" : "replicate");
  if (mode == PadMode::reflect) {
    const Dims& in = statements.shape(node.input(0));
    for (size_t i = 0; i < pads.size(); ++i) {
      const Dim& size = in[i % in.size()];
      need(!size.is_constant() || pads[i] < size.value(), "a reflection as wide as its axis");
    }
    return text("pad({}, padding = {}, border = 'reflect')", x, padding(pads));
  }
  const bool has_value = node.input(2) != kNoValue && statements.constant(node.input(2)).size() > 0;
  const double value = has_value ? to_double(statements.constant(node.input(2))) : 0;
  need(std::isfinite(value) || (is_tract && std::isinf(value)), "padding that is not finite");
  return text("pad({}, padding = {}, border = 'constant', value = {})", x, padding(pads), real(value));
}

std::string upsample(const Statements& statements, const Node& node, const std::string& x) {
  const bool has_scales = node.input(2) != kNoValue;
  const std::optional<Upsampling> found =
      upsampling_of(node.attrs, statements.shape(node.input(0)), statements.shape(node.output()),
                    has_scales ? &statements.constant(node.input(2)) : nullptr);
  if (!found) throw Undetermined{};
  if (found->method.empty()) return text("nearest_upsample({}, factor = {})", x, list(found->factors));
  return text("multilinear_upsample({}, factor = {}, method = '{}', border = 'replicate')", x,
              list(found->factors), found->method);
}

}  // namespace

std::string window_call_of(Statements& statements, const Node& node) {
  const std::string x = statements.name(node.input(0));
  if (node.is("Conv") || node.is("ConvTranspose")) return convolution(statements, node, x);
  if (node.is("MaxPool") || node.is("AveragePool")) return pool(statements, node, x);
  if (node.is("Pad")) return pad(statements, node, x);
  need(node.is("Resize"), node.op);
  return upsample(statements, node, x);
}

}  // namespace planish::nnef
