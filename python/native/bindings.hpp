// What the parts of the extension module share.
#pragma once

#include <nanobind/nanobind.h>

#include "planish/planish.hpp"

namespace planish::python {

namespace nb = nanobind;

void bind_network(nb::module_& module);
void bind_context(nb::module_& module);
void bind_engine(nb::module_& module);
void bind_generator(nb::module_& module);
void bind_tools(nb::module_& module);
void bind_vision(nb::module_& module);
void bind_quantize(nb::module_& module);

/// Something from the package's Python side, such as `helper("_types", "TensorInfo")`.
nb::object helper(const char* module, const char* name);

/// Names come from files and need not be UTF-8. Stray bytes are escaped as `os.fsdecode` does it, and survive
/// the way back.
nb::str to_str(std::string_view bytes);
std::string from_str(nb::handle str);

nb::object to_bytes(const std::vector<std::byte>& bytes);
/// For pickle: the object's `serialize()`, and the function of the package that reads those bytes.
nb::tuple reduce(nb::handle object, const char* reader);
/// From a `str`, `bytes` or `os.PathLike`.
std::string to_path(nb::handle path);

nb::object to_python(const TensorInfo& info);
nb::object to_python(const Diagnostic& diagnostic);
nb::object to_python(const std::optional<PrecisionReport>& report);
inline nb::object to_python(const std::string& string) {
  return to_str(string);
}

template <class T>
nb::list to_list(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

/// Lets other Python threads run meanwhile, and signal handlers: what they raise, as for Ctrl-C, stops the
/// work.
void run_without_gil(const std::function<void()>& work);

/// The same, with the work's result.
template <class Work>
auto without_gil(const Work& work) {
  if constexpr (std::is_void_v<decltype(work())>) {
    run_without_gil(std::cref(work));
  } else {
    std::optional<decltype(work())> result;
    run_without_gil([&] { result.emplace(work()); });
    return std::move(result).value();
  }
}

/// The listener, which may be `None`, must outlive the result.
ProgressCallback progress_callback(nb::handle listener);

/// The timeout may be `None`.
RunOptions run_options(nb::handle timeout);

}  // namespace planish::python
