// Building, loading and saving; and what serves the whole process.
#include "base/fail.hpp"
#include "c/arguments.hpp"
#include "c/descriptions.hpp"
#include "planish/log.hpp"
#include "planish/plugin.hpp"

using namespace planish;
using namespace planish::c;

namespace {

static_assert(PLANISH_LOG_ERROR == static_cast<int>(Severity::error));

struct OwnedBytes : PlanishBytes {
  explicit OwnedBytes(std::vector<std::byte> content)
      : PlanishBytes{reinterpret_cast<const char*>(content.data()), content.size()},
        bytes(std::move(content)) {}

  std::vector<std::byte> bytes;
};

LoadOptions to_options(const PlanishLoadOptions* from) {
  const PlanishLoadOptions given = read_struct(from, "PlanishLoadOptions");
  check_flags(given.flags, PLANISH_LOAD_MMAP | PLANISH_LOAD_NO_REBUILD | PLANISH_LOAD_IGNORE_COMPILED);
  return {.mmap = (given.flags & PLANISH_LOAD_MMAP) != 0,
          .rebuild = (given.flags & PLANISH_LOAD_NO_REBUILD) == 0,
          .progress = to_callback(given.progress, given.user),
          .use_compiled = (given.flags & PLANISH_LOAD_IGNORE_COMPILED) == 0};
}

}  // namespace

const char* planish_version() {
  return version().data();
}

PlanishError* planish_set_log_sink(PlanishLogSink sink, void* user, int32_t min_severity) {
  return attempt([&] {
    if (sink == nullptr) return set_log_sink(nullptr);
    if (min_severity < PLANISH_LOG_DEBUG || min_severity > PLANISH_LOG_ERROR) {
      fail(ErrorCode::invalid_option, "there is no severity {}", min_severity);
    }
    const auto forward = [sink, user](Severity severity, std::string_view message) {
      sink(user, static_cast<int32_t>(severity), std::string(message).c_str());
    };
    set_log_sink(forward, static_cast<Severity>(min_severity));
  });
}

PlanishError* planish_register_plugin(const PlanishPlugin* plugin) {
  return attempt([&] { register_plugin(required(plugin, "the plugin")); });
}

PlanishError* planish_load_plugin(const char* path) {
  return attempt([&] { load_plugin(to_text(path, "the path")); });
}

PlanishError* planish_check(const PlanishSource* source, const PlanishBuildOptions* options) {
  return attempt([&] {
    std::vector<Diagnostic> problems = check(to_source(source), to_build_options(options));
    if (!problems.empty()) throw Error(std::move(problems));
  });
}

PlanishError* planish_build(const PlanishSource* source, const PlanishBuildOptions* options,
                            PlanishEngine** engine) {
  return create(engine,
                [&] { return new PlanishEngine(build(to_source(source), to_build_options(options))); });
}

PlanishError* planish_load(const PlanishSource* source, const PlanishLoadOptions* options,
                           PlanishEngine** engine) {
  return create(engine, [&] { return new PlanishEngine(load(to_source(source), to_options(options))); });
}

void planish_engine_free(PlanishEngine* engine) {
  delete engine;
}

PlanishError* planish_engine_input_index(const PlanishEngine* engine, const char* name, size_t* index) {
  return attempt(
      [&] { required(index, "the index") = engine_of(engine).input_index(to_text(name, "the name")); });
}

PlanishError* planish_engine_output_index(const PlanishEngine* engine, const char* name, size_t* index) {
  return attempt(
      [&] { required(index, "the index") = engine_of(engine).output_index(to_text(name, "the name")); });
}

PlanishError* planish_engine_save(const PlanishEngine* engine, const char* path, uint64_t flags) {
  return attempt([&] {
    check_flags(flags, PLANISH_SAVE_NO_OVERWRITE);
    engine_of(engine).save(to_text(path, "the path"), (flags & PLANISH_SAVE_NO_OVERWRITE) == 0);
  });
}

PlanishError* planish_engine_serialize(const PlanishEngine* engine, const PlanishBytes** bytes) {
  return create(bytes, [&] { return new OwnedBytes(engine_of(engine).serialize()); });
}

void planish_bytes_free(const PlanishBytes* bytes) {
  delete static_cast<const OwnedBytes*>(bytes);
}
