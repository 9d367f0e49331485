#include "commands/commands.hpp"

namespace planish::cli {

std::vector<std::unique_ptr<Command>> all_commands() {
  std::vector<std::unique_ptr<Command>> commands;
  commands.push_back(inspect_command());
  commands.push_back(check_command());
  commands.push_back(build_command());
  commands.push_back(run_command());
  commands.push_back(bench_command());
  commands.push_back(profile_command());
  commands.push_back(verify_command());
  commands.push_back(export_command());
  commands.push_back(quantize_command());
  commands.push_back(detect_command());
  commands.push_back(classify_command());
#ifdef PLANISH_SERVER
  commands.push_back(serve_command());
#endif
  return commands;
}

}  // namespace planish::cli
