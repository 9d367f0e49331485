#include "base/shared_library.hpp"

#include <dlfcn.h>

#include "base/fail.hpp"
#include "base/file.hpp"

namespace planish {

void* find_symbol(const std::string& library, const char* name) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::io_error, "cannot load the library {}", std::string(dlerror()));
  return dlsym(handle, name);
}

void* load_symbol(const std::string& path, const char* name) {
  // The loader has one code for every failure.
  const File must_exist(path);
  // Without a slash it would search the system's folders.
  return find_symbol(path.find('/') == std::string::npos ? "./" + path : path, name);
}

}  // namespace planish
