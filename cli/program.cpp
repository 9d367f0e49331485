#include "program.hpp"

#include <cerrno>
#include <cstdio>
#include <cstring>

#include "arguments.hpp"
#include "commands/commands.hpp"
#include "describe.hpp"
#include "planish/file.hpp"
#include "planish/plugin.hpp"
#include "terminal.hpp"

namespace planish::cli {
namespace {

constexpr int kDone = 0;
constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

/// What every command takes.
struct CommonSettings {
  bool json = false;
  Severity least_logged = Severity::info;
  std::vector<std::string> plugins;

  void declare(Options& options) {
    options.repeated("--plugin", "LIBRARY", "Load operators from a shared library", append_to(plugins));
    options.flag("--json", "Print the result as JSON", [this] { json = true; });
    options.flag("-q,--quiet", "Print no notices, warnings or progress",
                 [this] { least_logged = Severity::error; });
    options.flag("-v,--verbose", "Print debugging messages", [this] { least_logged = Severity::debug; });
  }
};

void print_result(const std::string& result) {
  if (std::fwrite(result.data(), 1, result.size(), stdout) != result.size() || std::fflush(stdout) != 0) {
    throw Error(ErrorCode::io_error, fmt::format("cannot write the result: {}", std::strerror(errno)));
  }
}

int report_failure(const Error& error, bool as_json) {
  for (const Diagnostic& diagnostic : error.diagnostics()) tell(Severity::error, to_string(diagnostic));
  if (as_json) {
    const Json failure = Json::object({{"code", to_string(error.code())},
                                       {"message", error.what()},
                                       {"diagnostics", to_json(error.diagnostics())}});
    std::fputs(json_text({{"error", failure}}).c_str(), stdout);
  }
  return error.code() == ErrorCode::invalid_option ? kWrongUsage : kFailed;
}

int dispatch(const std::vector<std::string>& arguments, CommonSettings& common) {
  const std::vector<std::unique_ptr<Command>> commands = all_commands();
  std::vector<Usage> usages;
  for (const auto& command : commands) {
    common.declare(usages.emplace_back(command->usage()).options);
  }
  const Request request = parse_arguments(usages, arguments);
  if (!request.command) {
    print_result(request.answer);
    return kDone;
  }
  const Logging logging(common.least_logged);
  for (const std::string& path : common.plugins) load_plugin(path);
  const Report report = commands[*request.command]->run();
  print_result(common.json ? json_text(report.json) : report.text);
  return report.passed ? kDone : kFailed;
}

}  // namespace

int run_program(const std::vector<std::string>& arguments) {
  remove_drafts_on_signals();
  CommonSettings common;
  try {
    return dispatch(arguments, common);
  } catch (const Error& error) {
    return report_failure(error, common.json);
  } catch (const std::bad_alloc&) {
    return report_failure(Error(ErrorCode::out_of_memory, "out of memory"), common.json);
  } catch (const std::exception& error) {
    return report_failure(Error(ErrorCode::internal, error.what()), common.json);
  }
}

}  // namespace planish::cli
