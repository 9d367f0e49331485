// The only file that includes CLI11, which is slow to compile.
#include "arguments.hpp"

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "planish/engine.hpp"

namespace planish::cli {
namespace {

constexpr size_t kHelpColumn = 32;

void add_option(CLI::App& command, const Option& option) {
  if (option.kind == Option::Kind::flag) {
    command.add_flag_callback(option.names, [&option] { option.take(""); }, option.help);
    return;
  }
  const CLI::callback_t take_all = [&option](const CLI::results_t& values) {
    try {
      std::ranges::for_each(values, option.take);
    } catch (const Error& error) {
      throw CLI::ValidationError(split(option.names, ',').back(), error.what());
    }
    return true;
  };
  CLI::Option* const added = command.add_option(option.names, take_all, option.help);
  added->type_name(option.placeholder)->required(option.kind == Option::Kind::required);
  if (option.kind == Option::Kind::repeated) added->take_all();
  if (option.kind == Option::Kind::repeated && option.names[0] != '-') added->allow_extra_args();
}

}  // namespace

Request parse_arguments(const std::vector<Usage>& usages, const std::vector<std::string>& arguments) {
  CLI::App app("Compiles ONNX models into engines, and runs them.", "planish");
  // Or on Windows, a path that starts with a slash would be an option.
  app.allow_windows_style_options(false);
  app.get_formatter()->column_width(kHelpColumn);
  app.set_version_flag("--version", "planish " + std::string(version()) + "\n");
  app.require_subcommand(0, 1);
  Request request;
  std::string names;
  for (size_t i = 0; i < usages.size(); ++i) {
    CLI::App* const command = app.add_subcommand(usages[i].name, usages[i].summary);
    command->preparse_callback([&request, i](size_t /*remaining*/) { request.command = i; });
    for (const Option& option : usages[i].options.list()) add_option(*command, option);
    names += std::string(i == 0 ? "" : ", ") + usages[i].name;
  }
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::CallForVersion& version) {
    return {.answer = version.what()};
  } catch (const CLI::CallForHelp&) {
    return {.answer = app.help()};
  } catch (const CLI::ParseError& error) {
    if (request.command) {
      refuse(std::string(error.what()) + "; see planish " + usages[*request.command].name + " --help");
    }
  }
  if (!request.command) refuse("expected a command (" + names + "); see planish --help");
  return request;
}

}  // namespace planish::cli
