#include "catalogue.hpp"

#include <fmt/ranges.h>

namespace planish::server {
namespace {

constexpr auto kWatchInterval = std::chrono::milliseconds(250);

}  // namespace

Catalogue::Catalogue(const ServerOptions& options) : options_(options) {
  for (const auto& [name, home] : find_models(options.paths)) {
    stamps_[name].tried = stamp_of(home);
    try {
      load(name, home);
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: {}", name, error.what()));
    }
  }
  watcher_ = std::jthread([this, closed = closing_.get_future()] {
    while (closed.wait_for(kWatchInterval) == std::future_status::timeout) refresh();
  });
}

std::shared_ptr<const Models> Catalogue::models() const {
  const std::scoped_lock lock(mutex_);
  return models_;
}

void Catalogue::load(const std::string& name, const ModelHome& home) {
  const auto [config, paths] = read_model_files(name, home);
  if (!config.ignored.empty())
    options_.log(Severity::info, fmt::format("{}: these settings change no result, and are ignored: {}", name,
                                             fmt::join(config.ignored, ", ")));
  auto next = std::make_shared<Models>(*models());
  Versions earlier = std::exchange((*next)[name], {});
  for (const auto& [version, path] : paths)
    (*next)[name][version] = std::make_shared<ServedModel>(name, version, options_.open(path.string()),
                                                           config, options_, earlier[version].get());
  {
    const std::scoped_lock lock(mutex_);
    models_ = next;
  }
  for (const auto& [version, path] : paths)
    options_.log(Severity::info,
                 fmt::format("serving {}, version {}, from {}", name, version, path.string()));
}

void Catalogue::refresh() try {
  for (const auto& [name, home] : find_models(options_.paths)) {
    const std::string stamp = stamp_of(home);
    auto& [tried, seen] = stamps_[name];
    // Files that are still being written change between two looks.
    if (std::exchange(seen, stamp) != stamp || std::exchange(tried, stamp) == stamp) continue;
    try {
      load(name, home);
    } catch (const std::exception& error) {
      options_.log(Severity::error, fmt::format("{} stays as it was: {}", name, error.what()));
    }
  }
  last_problem_.clear();
} catch (const std::exception& error) {
  if (std::exchange(last_problem_, error.what()) != error.what())
    options_.log(Severity::error, fmt::format("the models stay as they were: {}", error.what()));
}

}  // namespace planish::server
