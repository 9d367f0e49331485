// A command is one file here, a line below and a line in commands.cpp.
#pragma once

#include <memory>

#include "json.hpp"
#include "options.hpp"

namespace planish::cli {

/// What goes to standard output, for people and for programs.
struct Report {
  std::string text;
  Json json;
  /// False if a check failed.
  bool passed = true;
};

class Command {
 public:
  virtual ~Command() = default;

  /// Its options store their values in this object.
  virtual Usage usage() = 0;
  virtual Report run() = 0;
};

std::unique_ptr<Command> inspect_command();
std::unique_ptr<Command> check_command();
std::unique_ptr<Command> build_command();
std::unique_ptr<Command> run_command();
std::unique_ptr<Command> bench_command();
std::unique_ptr<Command> profile_command();
std::unique_ptr<Command> verify_command();
std::unique_ptr<Command> export_command();
std::unique_ptr<Command> quantize_command();
std::unique_ptr<Command> detect_command();
std::unique_ptr<Command> classify_command();
std::unique_ptr<Command> serve_command();

/// In the order of the help.
std::vector<std::unique_ptr<Command>> all_commands();

}  // namespace planish::cli
