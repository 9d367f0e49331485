// What `build` and `quantize` share of a search within an error budget.
#pragma once

#include "commands/commands.hpp"
#include "destination.hpp"
#include "planish/precision.hpp"

namespace planish::cli {

class BudgetSettings {
 public:
  /// --max-error and --html.
  void declare(Options& options);

  std::optional<double> max_error() const { return max_error_; }
  /// Before the work. `output` is the file that the command itself writes.
  void check(const Destination& destination, const std::string& output) const;
  /// Adds the search's report to the command's, and writes its page if one is wanted.
  void tell_of(const PrecisionReport& found, const Destination& destination, Report& report) const;

 private:
  std::optional<double> max_error_;
  std::string page_path_;
};

}  // namespace planish::cli
