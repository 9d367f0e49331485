#include "backends/onnxruntime/c_api/library.hpp"

#include <cstdlib>
#include <map>
#include <mutex>

#include "base/os/os.hpp"

namespace planish::ort {
namespace {

// The newest function used, which takes data files from memory, came with ONNX Runtime 1.18.
constexpr uint32_t kApiVersion = 18;

void* entry_point() {
  constexpr const char* kName = "OrtGetApiBase";
  const char* const path = std::getenv("ORT_DYLIB_PATH");
  const bool is_named = path != nullptr && *path != '\0';
  try {
    void* const symbol =
        is_named ? os::load_symbol(path, kName) : os::find_symbol("libonnxruntime.so", kName);
    if (symbol == nullptr) fail(ErrorCode::io_error, "the library has no {}", kName);
    return symbol;
  } catch (const Error& error) {
    fail(ErrorCode::backend_unavailable, "ONNX Runtime could not be loaded {} ({})",
         is_named ? "from ORT_DYLIB_PATH" : "from the loader's path", error.what());
  }
}

Library open_library(const OrtApiBase& base) {
  const OrtApi* const api = base.GetApi(kApiVersion);
  if (api == nullptr) {
    fail(ErrorCode::backend_unavailable, "ONNX Runtime {} is older than 1.{}", base.GetVersionString(),
         kApiVersion);
  }
  Library library{*api, base.GetVersionString()};
  library.check(api->CreateEnv(ORT_LOGGING_LEVEL_WARNING, "planish", &library.env),
                ErrorCode::backend_unavailable);
  library.allocator = library.get<OrtAllocator*>(api->GetAllocatorWithDefaultOptions);
  return library;
}

}  // namespace

const Library& Library::find() {
  static std::mutex mutex;
  // Never destroyed, since a host's own static objects may hold engines.
  static auto& libraries = *new std::map<void*, Library>();
  void* const entry = entry_point();
  const std::lock_guard lock(mutex);
  if (!libraries.contains(entry)) {
    libraries.emplace(entry, open_library(*reinterpret_cast<decltype(&OrtGetApiBase)>(entry)()));
  }
  return libraries.at(entry);
}

void Library::check(OrtStatus* status, ErrorCode code) const {
  if (status == nullptr) return;
  const Owned<OrtStatus> owned(status, api.ReleaseStatus);
  const std::string_view message = api.GetErrorMessage(status);
  fail(code, "ONNX Runtime {} says: {}", version, message.substr(0, message.find_last_not_of(" \n") + 1));
}

}  // namespace planish::ort
