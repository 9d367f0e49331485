#pragma once

#include <gtest/gtest.h>

#include "backends/cuda/module/check.hpp"
#include "base/log.hpp"

namespace planish::cuda {

/// Reports as the library has the module do, and keeps what is logged.
class ModuleTest : public ::testing::Test {
 protected:
  ModuleTest() {
    static constexpr Reporting kReporting{throw_error, write_log};
    report_through(kReporting);
    set_log_sink([this](Severity severity, std::string_view line) { log.emplace_back(severity, line); });
  }
  ~ModuleTest() override { set_log_sink(nullptr); }

  using Log = std::vector<std::pair<Severity, std::string>>;
  Log log;
};

}  // namespace planish::cuda
