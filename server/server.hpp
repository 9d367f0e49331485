// `planish serve`: the Open Inference Protocol over HTTP.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "planish/engine.hpp"
#include "planish/log.hpp"

namespace planish::server {

struct Limits {
  size_t body_bytes = size_t{256} << 20;
  /// Below the usual limit of 1,024 open files.
  size_t connections = 900;
  /// The requests that each model may have unanswered.
  size_t queue = 512;
  /// For a request to arrive, for it to be answered, and for the answer to be read; each by itself.
  double seconds = 60;
};

/// Any thread may call it.
using Log = std::function<void(Severity, const std::string&)>;

struct ServerOptions {
  /// Model files, and Triton model repositories.
  std::vector<std::string> paths{};
  std::string host = "127.0.0.1";
  /// 0: any that is free.
  uint16_t port = 8000;
  Limits limits{};
  /// For models whose configuration does not say.
  size_t max_batch = 1;
  double max_delay = 0.002;
  /// 0: a share of the cores.
  size_t threads = 0;
  /// Builds or loads a model's file.
  std::function<Engine(const std::string& path)> open{};
  Log log{};
};

/// Returns after SIGTERM or SIGINT, once what it had accepted is answered.
void serve(const ServerOptions& options);

}  // namespace planish::server
