// The models that are served, kept up to date with their files.
#pragma once

#include <future>
#include <mutex>
#include <thread>

#include "model_files.hpp"
#include "served_model.hpp"

namespace planish::server {

using Versions = std::map<int64_t, std::shared_ptr<const ServedModel>>;
using Models = std::map<std::string, Versions>;

class Catalogue {
 public:
  /// Loads every model, or throws. Then it watches their files on a thread of its own.
  explicit Catalogue(const ServerOptions& options);

  /// What it gives never changes, so a request finishes on the model that it began with.
  std::shared_ptr<const Models> models() const;

 private:
  struct Stamps {
    /// When the files were last loaded, well or badly; and when they were last looked at.
    std::string tried, seen;
  };

  void load(const std::string& name, const ModelHome& home);
  void refresh();

  const ServerOptions& options_;
  std::map<std::string, Stamps> stamps_;
  std::string last_problem_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Models> models_ = std::make_shared<Models>();
  std::jthread watcher_;
  /// Its destruction wakes the watcher. To wait on the thread's stop token can hang with MinGW's library.
  std::promise<void> closing_;
};

}  // namespace planish::server
