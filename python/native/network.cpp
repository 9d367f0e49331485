#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "values.hpp"

namespace planish::python {
namespace {

using namespace nb::literals;

nb::object to_shape(const std::vector<Dimension>& shape) {
  nb::list dims;
  for (const Dimension& dim : shape) {
    if (dim.is_fixed()) {
      dims.append(dim.size);
    } else {
      dims.append(dim.symbol.empty() ? nb::none() : nb::object(to_str(dim.symbol)));
    }
  }
  return nb::tuple(dims);
}

template <class T>
nb::dict by_name(const std::map<std::string, T>& map) {
  nb::dict dict;
  for (const auto& [key, value] : map) {
    if constexpr (std::is_integral_v<T>) {
      dict[to_str(key)] = value;
    } else {
      dict[to_str(key)] = to_str(value);
    }
  }
  return dict;
}

nb::object describe(const Source& source, const std::map<std::string, int64_t>& dims) {
  const ModelInfo info = without_gil([&] { return inspect(source, {dims}); });
  nb::list contexts;
  for (const auto& [provider, sdk_version, hardware, embedded_bytes, file] : info.ep_contexts) {
    contexts.append(helper("_types", "EpContextInfo")(to_str(provider), to_str(sdk_version), to_str(hardware),
                                                      embedded_bytes, to_str(file)));
  }
  return helper("_types", "ModelInfo")(
      to_string(info.format), info.ir_version, info.ir_version_string(), by_name(info.opsets),
      to_str(info.producer_name), to_str(info.producer_version), by_name(info.metadata), to_list(info.inputs),
      to_list(info.outputs), by_name(info.operators), info.parameter_count, info.weight_bytes,
      info.file_bytes, to_list(info.data_files), contexts, to_list(info.overridable_inputs),
      to_str(info.domain), info.model_version, to_str(info.description), to_str(info.graph_name),
      to_str(info.graph_description));
}

nb::list nodes(const Network& network) {
  const nb::object type = helper("_types", "NodeInfo");
  nb::list list;
  for (const NodeInfo& node : network.nodes()) {
    list.append(type(to_str(node.name), to_str(node.op), node.opset, to_list(node.inputs),
                     to_list(node.outputs), to_str(node.text)));
  }
  return list;
}

Network select_outputs(const Network& network, nb::handle names) {
  if (PyUnicode_Check(names.ptr())) return network.select_outputs({from_str(names)});
  std::vector<std::string> list;
  for (const nb::handle name : names) list.push_back(from_str(name));
  return network.select_outputs(list);
}

Network compose(const Network& network, const Network& next, nb::handle connections) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto [ours, theirs] : to_dict(connections)) pairs.emplace_back(from_str(ours), from_str(theirs));
  return network.compose(next, pairs);
}

void save_network(const Network& network, nb::handle path, bool overwrite) {
  const std::string destination = to_path(path);
  without_gil([&] { network.save(destination, overwrite); });
}

/// Gives the bytes if there is no path.
nb::object write_nnef(const Network& network, nb::handle path, nb::handle batch, bool is_strict,
                      const std::map<std::string, int64_t>& dims, bool overwrite) {
  NnefOptions options{.dialect = is_strict ? NnefDialect::khronos : NnefDialect::tract, .dims = dims};
  if (!batch.is_none()) options.batch = nb::cast<int64_t>(batch);
  if (path.is_none()) return to_bytes(without_gil([&] { return to_nnef(network, options); }));
  const std::string destination = to_path(path);
  without_gil([&] { export_nnef(network, destination, options, overwrite); });
  return nb::none();
}

nb::object wrap(const Source& model, const nb::bytes& engine, nb::handle provider,
                const std::map<std::string, int64_t>& dims) {
  const std::span content(static_cast<const std::byte*>(engine.data()), engine.size());
  const std::string name = from_str(provider);
  return to_bytes(without_gil([&] { return wrap_engine(model, content, name, {dims}); }));
}

nb::object wrap_after_check(const Source& model, nb::handle folder, nb::handle profile,
                            const std::map<std::string, int64_t>& dims) {
  const std::string cache = to_path(folder);
  const std::string trace = to_path(profile);
  return to_bytes(without_gil([&] { return wrap_profiled(model, cache, trace, {dims}); }));
}

Network fix_input(const Network& self, const std::string& name, nb::handle object) {
  nb::dict mapping;
  mapping[to_str(name)] = object;
  nb::list holders;
  return self.fix_input(name, to_inputs(self, mapping, holders).at(0).value.tensor());
}

/// `bytes` never change, so they are shared.
Source from_bytes(const nb::bytes& bytes) {
  const std::shared_ptr<const void> owner(bytes.inc_ref().ptr(), [](PyObject* object) {
    const nb::gil_scoped_acquire held;
    Py_DECREF(object);
  });
  return {{static_cast<const std::byte*>(bytes.data()), bytes.size()}, owner};
}

Source from_path(nb::handle path) {
  const std::string name = to_path(path);
  // A pipe is read at once, and its writer may be another thread.
  return without_gil([&] { return Source(name); });
}

}  // namespace

nb::object to_python(const TensorInfo& info) {
  return helper("_types", "TensorInfo")(to_str(info.name), numpy_dtype(info.dtype),
                                        info.shape ? to_shape(*info.shape) : nb::none(), to_string(info.kind),
                                        info.optional, numpy_dtype(info.key_dtype));
}

void bind_network(nb::module_& module) {
  nb::class_<Source>(module, "Source")
      .def_static("from_path", from_path)
      .def_static("from_bytes", from_bytes)
      .def("with_data_folder",
           [](const Source& self, nb::handle folder) { return self.with_data_folder(to_path(folder)); });

  nb::class_<Network>(module, "Network", "A model as its file has it. It never changes.")
      .def_prop_ro("inputs", [](const Network& self) { return to_list(self.inputs()); })
      .def_prop_ro(
          "overridable_inputs", [](const Network& self) { return to_list(self.overridable_inputs()); },
          "Inputs that have a default, which a run may feed or not.")
      .def_prop_ro("outputs", [](const Network& self) { return to_list(self.outputs()); })
      .def_prop_ro("nodes", nodes)
      .def_prop_ro("metadata", [](const Network& self) { return by_name(self.metadata()); })
      .def("select_outputs", select_outputs, "names"_a,
           "The part that computes these values, inner ones too.")
      .def("slice_output", &Network::slice_output, "name"_a, "axis"_a, "start"_a, "end"_a = INT64_MAX,
           "With only these positions along one axis of an output, so that a build can skip the others.")
      .def("fix_input", fix_input, "name"_a, "value"_a, "With this constant in place of an input.")
      .def("compose", compose, "next"_a, "connections"_a,
           "This network followed by another; `connections` maps our outputs to its inputs.")
      .def("save", save_network, "path"_a, nb::kw_only(), "overwrite"_a = true, "Writes ONNX, atomically.")
      .def(
          "serialize",
          [](const Network& self) { return to_bytes(without_gil([&] { return self.serialize(); })); },
          "The bytes of an ONNX file.")
      .def("__reduce__", [](nb::handle self) { return reduce(self, "parse"); })
      .def("__str__", [](const Network& self) { return to_str(to_string(self)); });

  module.def("parse", [](const Source& source) { return without_gil([&] { return parse(source); }); });
  module.def("write_nnef", write_nnef, "network"_a, "path"_a.none(), "batch"_a.none(), "is_strict"_a,
             "dims"_a, "overwrite"_a);
  module.def("wrap_engine", wrap);
  module.def("wrap_profiled", wrap_after_check);
  module.def("inspect", describe);
}

}  // namespace planish::python
