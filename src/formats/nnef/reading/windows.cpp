// Reading convolutions, pools and upsampling.
#include <algorithm>

#include "formats/nnef/filters.hpp"
#include "formats/nnef/reading/call.hpp"
#include "ops/nn/window.hpp"

namespace planish::nnef {
namespace {

Dims spatial(Term x) {
  require(x.rank() > 2, "needs a batch, channels and at least one more axis, but has {}", x.shape());
  return {x.shape().begin() + 2, x.shape().end()};
}

/// No padding at all means as much as keeps the size.
Attributes window_attributes(const Ints& strides, const Ints& dilations, const Ints& pads) {
  Attributes attrs{pads.empty() ? Attribute("auto_pad", "SAME_UPPER") : Attribute("pads", pads)};
  if (!strides.empty()) attrs.set({"strides", strides});
  if (!dilations.empty()) attrs.set({"dilations", dilations});
  return attrs;
}

Attributes convolution_attributes(const Call& call, const Dim& channels) {
  Attributes attrs =
      window_attributes(call.ints("stride"), call.ints("dilation"), pads_of(call.list("padding")));
  const int64_t groups = call.integer("groups", 1);
  attrs.set({"group", groups == 0 ? channels.value() : groups});
  return attrs;
}

/// Pads the input itself, for a border that the ONNX operator does not have.
Term with_border(Term x, const Window& window, std::string_view border, Attributes& attrs) {
  Ints pads =
      window.padding == Window::Padding::given ? window.pads : window.resolved_pads(to_shape(spatial(x)));
  pads.insert(pads.begin() + std::ssize(window.kernel), 2, 0);
  pads.insert(pads.begin(), 2, 0);
  attrs.erase("pads");
  attrs.erase("auto_pad");
  return padded(x, pads, border);
}

Term bias_of(const Call& call, DType dtype, const Dim& channels) {
  if (!call.has("bias")) return {};
  const Term bias = call.tensor("bias").cast(dtype).reshape({-1});
  return bias.op("Expand", {bias.ints({channels.value()})});
}

Item conv(const Call& call) {
  Term x = call.tensor("input");
  const Term filter = call.tensor("filter");
  Attributes attrs = convolution_attributes(call, x.dim(1));
  if (const std::string_view border = call.string("border", "constant"); border != "constant") {
    x = with_border(x, Window::of_convolution(attrs, to_shape(spatial(filter))), border, attrs);
  }
  return Item::of(x.op("Conv", {filter, bias_of(call, x.dtype(), filter.dim(0))}, attrs));
}

Item deconv(const Call& call) {
  const Term x = call.tensor("input");
  Term filter = call.tensor("filter");
  require(call.string("border", "constant") == "constant", "only a constant border is supported");
  Ints wanted = call.ints("output_shape");
  const bool is_for_tract = call.program.is_for_tract();
  // tract's shape leaves out the batch and the channels.
  if (is_for_tract && wanted.size() == spatial(x).size())
    wanted.insert(wanted.begin(), {1, filter.dim(0).value()});
  require(wanted.empty() || wanted.size() == x.rank(), "output_shape must have {} sizes", x.rank());
  Attributes attrs = convolution_attributes(call, wanted.size() > 1 ? Dim(wanted[1]) : x.dim(1));
  if (is_for_tract) filter = with_filter_sides_swapped(filter, attrs.get_int("group"));
  if (!wanted.empty()) {
    // The padding is that of the convolution which this one reverses.
    const Window forward = Window::of_convolution(attrs, to_shape(spatial(filter)));
    require(forward.rank() + 2 == wanted.size(), "the filter and the input must have one rank");
    attrs.set({"pads", forward.resolved_pads(spatial_sizes(wanted))});
    attrs.erase("auto_pad");
    const Window backward = Window::of_transposed_convolution(attrs, forward.kernel);
    Ints extra;
    for (size_t axis = 0; axis < forward.rank(); ++axis) {
      extra.push_back((wanted[axis + 2] - backward.output_size(axis, x.shape()[axis + 2])).value());
    }
    attrs.set({"output_padding", extra});
  } else if (attrs.has("pads")) {
    // Khronos' converter writes output padding as negative padding at the end.
    Ints pads = attrs.get_ints("pads");
    Ints extra;
    for (int64_t& after : std::span(pads).last(pads.size() / 2)) {
      extra.push_back((Dim(0) - std::min<int64_t>(after, 0)).value());
      after = std::max<int64_t>(after, 0);
    }
    attrs.set({"pads", pads});
    attrs.set({"output_padding", extra});
  }
  const Term bias = bias_of(call, x.dtype(), filter.dim(1) * attrs.get_int("group"));
  return Item::of(x.op("ConvTranspose", {filter, bias}, attrs));
}

Item pool(const Call& call) {
  Term x = call.tensor("input");
  Ints size = call["size"].as_ints();
  Ints strides = call.ints("stride");
  Ints dilations = call.ints("dilation");
  Items padding = call.list("padding");
  for (Ints* list : {&strides, &dilations}) {
    if (list->empty()) list->resize(size.size(), 1);
  }
  require(size.size() == x.rank() && strides.size() == x.rank() && dilations.size() == x.rank() &&
              (padding.empty() || padding.size() == x.rank()),
          "the window must cover all {} axes", x.rank());
  const auto leaves_alone = [&](size_t axis) {
    return size[axis] == 1 && strides[axis] == 1 &&
           (padding.empty() || padding[axis].as_ints() == Ints{0, 0});
  };
  // ONNX never pools its first two axes, so a window that does gets two more in front.
  const bool is_spatial = x.rank() > 2 && leaves_alone(0) && leaves_alone(1);
  if (is_spatial) {
    for (Ints* list : {&size, &strides, &dilations}) list->erase(list->begin(), list->begin() + 2);
    if (!padding.empty()) padding.erase(padding.begin(), padding.begin() + 2);
  } else {
    x = x.unsqueeze({0, 1});
  }
  Attributes attrs = window_attributes(strides, dilations, pads_of(padding));
  attrs.set({"kernel_shape", size});
  const bool sums = call.onnx.empty() && !call.flag("normalize");
  const std::string_view op = call.onnx.empty() ? "AveragePool" : call.onnx;
  const std::string_view border = call.string("border", "constant");
  if (op == "AveragePool" && (border == "constant" || (sums && border == "ignore"))) {
    attrs.set({"count_include_pad", 1});
  } else if (border != "ignore") {
    x = with_border(x, Window::of_pool(attrs), border, attrs);
  }
  Term y = x.op(op, {}, attrs);
  if (sums) y = y * y.scalar(static_cast<double>(element_count(size)));
  return Item::of(is_spatial ? y : y.op("Squeeze", {y.ints({0, 1})}));
}

Term resized(const Call& call, std::string_view mode, std::string_view coordinates) {
  Items scales(2, {.kind = Item::Kind::real, .real = 1});
  for (const Item& factor : call["factor"].as_list()) scales.push_back(factor);
  return call.tensor("input").op(
      "Resize", {Term(), Item::list(scales).as_tensor(call.builder)},
      {{"mode", mode}, {"coordinate_transformation_mode", coordinates}, {"nearest_mode", "floor"}});
}

Item nearest_upsample(const Call& call) {
  return Item::of(resized(call, "nearest", "asymmetric"));
}

Item multilinear_upsample(const Call& call) {
  const std::string_view method = call.string("method", "symmetric");
  if (method == "aligned") return Item::of(resized(call, "linear", "align_corners"));
  require(call.string("border", "replicate") == "replicate", "only a replicated border is supported");
  return Item::of(resized(call, "linear", method == "symmetric" ? "half_pixel" : method));
}

}  // namespace

std::span<const Operation> window_operations() {
  static constexpr auto kOperations = std::to_array<Operation>({
      {"conv", "input filter bias border padding stride dilation groups", conv},
      {"deconv", "input filter bias border padding stride dilation output_shape groups", deconv},
      {"max_pool", "input size border padding stride dilation", pool, "MaxPool"},
      {"avg_pool", "input size border padding stride dilation", pool, "AveragePool"},
      {"box", "input size border padding stride dilation normalize", pool},
      {"nearest_upsample", "input factor", nearest_upsample},
      {"multilinear_upsample", "input factor method border", multilinear_upsample},
  });
  return kOperations;
}

}  // namespace planish::nnef
