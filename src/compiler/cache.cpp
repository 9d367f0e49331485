#include "compiler/cache.hpp"

#include <algorithm>
#include <filesystem>

#include "backends/cpu/backend.hpp"
#include "base/log.hpp"
#include "base/release.hpp"
#include "compiler/engine_file.hpp"
#include "formats/engine/checksum.hpp"

namespace planish {
namespace {

std::string cache_key(const Network& network, const BuildOptions& options) {
  Checksum key;
  key.add(text("{} {}", kCodeHash, running_target(find_backend("cpu"), options)));
  // Processors of one target differ in this, and may share the folder.
  if (options.precision == "bf16" && cpu::runs_bf16()) key.add(text(" with bf16"));
  for (const auto& [name, content] : source_sections(network, options)) {
    key.add(text(" {}:{} {}:", name.size(), name, content.size())).add(content);
  }
  return key.name();
}

}  // namespace

Engine through_cache(const Network& network, const BuildOptions& options,
                     FunctionRef<Engine()> build_afresh) {
  const std::string path = text("{}/{}.planish", options.cache, cache_key(network, options));
  try {
    Engine engine = load(path, {.rebuild = false});
    // A backend that is wanted more must not be passed over merely because the file has nothing for it.
    if (std::ranges::count(engine.fallback_events(), ErrorCode::incompatible_engine, &FallbackEvent::code) ==
        0) {
      log_message(Severity::info, "found the engine in the cache, at {}", path);
      return engine;
    }
  } catch (const Error& error) {
    // An engine for other machines alone is never of use here, and is no fault of the cache's.
    if (error.code() != ErrorCode::file_not_found && error.code() != ErrorCode::incompatible_engine) {
      log_message(Severity::warning, "ignoring what is in the cache: {}", error.what());
    }
  }
  Engine engine = build_afresh();
  try {
    std::filesystem::create_directories(Path(options.cache));
    // Writers that race each rename a whole file of the same bytes into place, so they need no lock.
    engine.save(path);
  } catch (const std::runtime_error& error) {
    log_message(Severity::warning, "could not add the engine to the cache: {}", error.what());
  }
  return engine;
}

}  // namespace planish
