#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

vision::ModelOptions model_options(const ImageOptions& images, std::string fit, const nb::list& labels,
                                   std::optional<BuildOptions> build, size_t threads) {
  vision::ModelOptions options{images.height, images.width, std::move(fit),   images.mean, images.scale,
                               images.bgr,    {},           std::move(build), threads};
  for (const nb::handle label : labels) options.labels.push_back(from_str(label));
  return options;
}

/// The picture is an array that `direct_view` takes, the bytes of a file, or a path.
template <class Pipeline>
auto run_on(const Pipeline& pipeline, nb::handle picture) {
  if (const std::optional<TensorView> pixels = direct_view(picture, DType::uint8))
    return without_gil([&] { return pipeline(*pixels); });
  if (nb::isinstance<nb::bytes>(picture)) {
    const auto bytes = nb::borrow<nb::bytes>(picture);
    const std::span file(static_cast<const std::byte*>(bytes.data()), bytes.size());
    return without_gil([&] { return pipeline(vision::decode_image(file).view()); });
  }
  return without_gil([&pipeline, path = to_path(picture)] { return pipeline(path); });
}

void bind_detector(nb::module_& module) {
  nb::class_<vision::Detector, vision::Pipeline>(module, "Detector")
      .def_static(
          "open",
          [](const Source& source, std::optional<double> confidence, std::optional<double> iou,
             std::optional<int64_t> max_detections, const std::string& family,
             const vision::ModelOptions& model) {
            return without_gil(
                [&] { return vision::Detector(source, {confidence, iou, max_detections, family, model}); });
          },
          "source"_a, "confidence"_a.none(), "iou"_a.none(), "max_detections"_a.none(), "family"_a, "model"_a)
      .def("run", [](const vision::Detector& self, nb::handle picture) {
        const vision::Detections found = run_on(self, picture);
        return nb::make_tuple(from_value(found.boxes), from_value(found.scores), from_value(found.classes),
                              to_list(found.labels), found.masks ? from_value(found.masks) : nb::none());
      });
}

void bind_classifier(nb::module_& module) {
  nb::class_<vision::Classifier, vision::Pipeline>(module, "Classifier")
      .def_static(
          "open",
          [](const Source& source, std::optional<int64_t> top, const vision::ModelOptions& model) {
            return without_gil([&] { return vision::Classifier(source, {top, model}); });
          },
          "source"_a, "top"_a.none(), "model"_a)
      .def("run", [](const vision::Classifier& self, nb::handle picture) {
        const vision::Classification found = run_on(self, picture);
        return nb::make_tuple(from_value(found.classes), from_value(found.scores), to_list(found.labels));
      });
}

}  // namespace

void bind_vision(nb::module_& module) {
  nb::class_<vision::ModelOptions>(module, "ModelOptions")
      .def_static("of", model_options, "images"_a, "fit"_a, "labels"_a, "build"_a.none(), "threads"_a);
  nb::class_<vision::Pipeline>(module, "Pipeline")
      .def("network", [](const vision::Pipeline& self) { return self.network(); })
      .def("engine", [](const vision::Pipeline& self) { return self.engine(); })
      .def("labels", [](const vision::Pipeline& self) { return to_list(self.labels()); });
  bind_detector(module);
  bind_classifier(module);
  module.def("read_image", [](nb::handle path) {
    return from_value(without_gil([name = to_path(path)] { return vision::read_image(name); }));
  });
}

}  // namespace planish::python
