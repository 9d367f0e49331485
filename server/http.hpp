// Connections, and the limits on them. This is the only part that knows Boost.Beast.
#pragma once

#include "messages.hpp"
#include "server.hpp"

namespace planish::server {

/// It must not throw, nor take long on a small request: those are handled on the thread that serves the
/// sockets.
using Handler = std::function<void(const HttpRequest&, const Respond&)>;

/// Returns after SIGTERM or SIGINT, once every request that had arrived is answered.
void serve_http(const ServerOptions& options, const Handler& handler);

}  // namespace planish::server
