#include "commands/commands.hpp"
#include "inputs.hpp"
#include "model.hpp"
#include "terminal.hpp"

#ifdef PLANISH_SERVER
#include "server/server.hpp"

namespace planish::cli {
namespace {

class Serve final : public Command {
 public:
  Usage usage() override {
    Usage usage{"serve", "Answer the Open Inference Protocol (KServe v2) over HTTP"};
    Options& options = usage.options;
    server::Limits& limits = options_.limits;
    const auto count_in = [](size_t& count) {
      return [&count](const std::string& value) { count = parse_integer(value, 1); };
    };
    options.repeated("MODEL", "", "Models, engines or Triton model repositories", append_to(options_.paths));
    options.optional("--host", "ADDRESS", "127.0.0.1 by default; 0.0.0.0 lets other machines in",
                     store_in(options_.host));
    options.optional(
        "--port", "N", "8000 by default; 0 for any that is free",
        [this](const std::string& value) { options_.port = parse_integer(value, 0, UINT16_MAX); });
    options.optional("--max-batch", "ROWS", "Join requests into batches of up to this; 1 by default",
                     count_in(options_.max_batch));
    options.optional("--max-delay", "SECONDS", "How long a request may wait for a batch; 0.002 by default",
                     [this](const std::string& value) { options_.max_delay = parse_real(value); });
    options.optional("--max-body", "SIZE", "Of a request; 256M by default",
                     [&limits](const std::string& value) { limits.body_bytes = parse_bytes(value); });
    options.optional("--max-connections", "N", "900 by default", count_in(limits.connections));
    options.optional("--max-queue", "N", "Unanswered requests for each model; 512 by default",
                     count_in(limits.queue));
    options.optional("--timeout", "SECONDS", "For a request to arrive, and to be answered; 60 by default",
                     [&limits](const std::string& value) {
                       limits.seconds = parse_real(value);
                       if (limits.seconds == 0 || limits.seconds > 1e6)
                         refuse("it must be above 0, and at most a million");
                     });
    declare_threads(options, options_.threads);
    models_.declare_build(options);
    return usage;
  }

  Report run() override {
    if (options_.paths.empty()) refuse("name at least one model");
    options_.open = [this](const std::string& path) { return models_.with_path(path).open(); };
    options_.log = tell;
    server::serve(options_);
    return {"", Json::object()};
  }

 private:
  server::ServerOptions options_;
  ModelSettings models_;
};

}  // namespace

std::unique_ptr<Command> serve_command() {
  return std::make_unique<Serve>();
}

}  // namespace planish::cli

#endif
