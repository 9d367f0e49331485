#include "budget.hpp"

#include "precision_report.hpp"

namespace planish::cli {

void BudgetSettings::declare(Options& options) {
  options.optional("--max-error", "ERROR", "Search for the fastest result within this error, such as 1%",
                   [this](const std::string& value) { max_error_ = parse_fraction(value); });
  options.optional("--html", "FILE", "Write the search's report as a page", store_in(page_path_));
}

void BudgetSettings::check(const Destination& destination, const std::string& output) const {
  if (page_path_.empty()) return;
  if (!max_error_) refuse("--html needs --max-error");
  if (page_path_ == output) refuse("--html and --output name the same file");
  destination.check(page_path_);
}

void BudgetSettings::tell_of(const PrecisionReport& found, const Destination& destination,
                             Report& report) const {
  if (!page_path_.empty()) destination.write(page_path_, precision_page(found));
  report.text += "\n" + precision_text(found);
  report.json["precision_report"] = Json::parse(precision_json(found));
}

}  // namespace planish::cli
