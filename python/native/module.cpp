#include <nanobind/stl/string_view.h>

#include "agents.hpp"
#include "program.hpp"
#include "values.hpp"

namespace planish::python {
namespace {

nb::object checked(PyObject* object) {
  if (object == nullptr) throw nb::python_error();
  return nb::steal(object);
}

void translate_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object raised =
        helper("_errors", "error_for")(to_str(error.what()), to_list(error.diagnostics()));
    PyErr_SetObject(raised.type().ptr(), raised.ptr());
  }
}

/// Python's levels are 10, 20, 30 and 40. Above those, the sink is removed.
void log_from(int level) {
  constexpr int kStep = 10;
  const int least = std::max(level - 1, 0) / kStep;
  if (least > static_cast<int>(Severity::error)) return set_log_sink(nullptr);
  const auto sink = [](Severity severity, std::string_view message) {
    const nb::gil_scoped_acquire held;
    helper("_logging", "logger").attr("log")((static_cast<int>(severity) + 1) * kStep, "%s", to_str(message));
  };
  set_log_sink(sink, static_cast<Severity>(least));
}

void check_signals() {
  // A daemon thread can outlive the interpreter.
  if (Py_IsInitialized() == 0) return;
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
}

int run_program(const nb::list& words) {
  std::vector<std::string> arguments;
  for (const nb::handle word : words) arguments.push_back(to_path(word));
  return cli::run_program(arguments);
}

}  // namespace

nb::object helper(const char* module, const char* name) {
  return nb::module_::import_((std::string("planish.") + module).c_str()).attr(name);
}

nb::str to_str(std::string_view bytes) {
  return nb::borrow<nb::str>(
      checked(PyUnicode_DecodeUTF8(bytes.data(), static_cast<Py_ssize_t>(bytes.size()), "surrogateescape")));
}

std::string from_str(nb::handle str) {
  if (!PyUnicode_Check(str.ptr())) {
    throw nb::type_error((std::string("expected a str, got ") + nb::inst_name(str).c_str()).c_str());
  }
  const nb::bytes bytes(checked(PyUnicode_AsEncodedString(str.ptr(), "utf-8", "surrogateescape")));
  return {bytes.c_str(), bytes.size()};
}

nb::object to_bytes(const std::vector<std::byte>& bytes) {
  return nb::bytes(bytes.data(), bytes.size());
}

nb::tuple reduce(nb::handle object, const char* reader) {
  return nb::make_tuple(helper("_entry", reader), nb::make_tuple(object.attr("serialize")()));
}

std::string to_path(nb::handle path) {
  const nb::bytes bytes(nb::module_::import_("os").attr("fsencode")(path));
  return {bytes.c_str(), bytes.size()};
}

nb::object to_python(const Diagnostic& diagnostic) {
  const nb::object index = diagnostic.node_index < 0 ? nb::none() : nb::cast(diagnostic.node_index);
  return helper("_errors", "Diagnostic")(to_string(diagnostic.code), to_str(diagnostic.message), index,
                                         to_str(diagnostic.node_name), to_str(diagnostic.op),
                                         diagnostic.opset, nb::tuple(to_list(diagnostic.path)),
                                         to_str(to_string(diagnostic)));
}

void run_without_gil(const std::function<void()>& work) {
  try {
    const nb::gil_scoped_release released;
    with_limits({.poll = check_signals}, work);
  } catch (const nb::python_error& error) {
    // An exception object can be restored only once. It is copied because a call made inside a callback fails
    // with the same error as the outer call.
    throw nb::python_error(error);
  }
}

ProgressCallback progress_callback(nb::handle listener) {
  return [listener](const Progress& progress) {
    if (listener.is_none()) return;
    const nb::gil_scoped_acquire held;
    listener(progress.stage, progress.fraction);
  };
}

RunOptions run_options(nb::handle timeout) {
  RunOptions options;
  if (timeout.is_none()) return options;
  options.timeout = PyFloat_AsDouble(timeout.ptr());
  if (PyErr_Occurred() != nullptr) throw nb::python_error();
  return options;
}

}  // namespace planish::python

NB_MODULE(_native, module) {
  using namespace planish::python;
  // Objects that are alive at exit, in a traceback or a daemon thread, are no fault of the user's.
  nb::set_leak_warnings(false);
  nb::register_exception_translator(translate_error);
  import_numpy();
  module.attr("__version__") = planish::version();
  module.def("log_from", log_from);
  module.def("load_plugin", [](nanobind::handle path) { planish::load_plugin(to_path(path)); });
  module.def("run_program", run_program);
  bind_network(module);
  bind_context(module);
  bind_engine(module);
  bind_generator(module);
  bind_tools(module);
  bind_quantize(module);
  bind_vision(module);
  bind_agents(module);
}
