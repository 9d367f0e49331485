// Allocations all through a command fail in turn. It must say so and exit with 1, or do its whole job.
#include <gtest/gtest.h>

#include "base/file.hpp"
#include "program.hpp"
#include "support/allocations.hpp"
#include "support/files.hpp"
#include "support/networks.hpp"

namespace planish::testing {
namespace {

constexpr size_t kStride = 29;

void expect_done_or_refused(const std::vector<std::string>& arguments) {
  int status = 0;
  const Error refusal(ErrorCode::out_of_memory, "out of memory");
  const auto listen = [] {
    ::testing::internal::CaptureStdout();
    ::testing::internal::CaptureStderr();
  };
  listen();
  fail_each_allocation(
      [&] {
        status = cli::run_program(arguments);
        if (status != 0) throw Error(refusal);
      },
      [&](bool succeeded) {
        const std::string result = ::testing::internal::GetCapturedStdout();
        const std::string messages = ::testing::internal::GetCapturedStderr();
        const bool names_cause = messages.find("out of memory") != std::string::npos ||
                                 messages.find("could not allocate") != std::string::npos;
        EXPECT_TRUE(succeeded ? !result.empty() : status == 1 && names_cause)
            << arguments[0] << ": " << messages;
        listen();
      },
      kStride);
  ::testing::internal::GetCapturedStdout();
  ::testing::internal::GetCapturedStderr();
}

TEST(CommandOutOfMemory, InInspectingBuildingAndRunning) {
  const TemporaryFolder folder;
  const std::string model = folder / "model.onnx", engine = folder / "model.planish";
  network_of("x = float32[1,2]; Relu(x)").save(model);
  expect_done_or_refused({"inspect", model, "--json"});
  expect_done_or_refused({"build", model, "-o", engine, "--force"});
  expect_done_or_refused({"run", engine, "--threads", "1", "--json"});
}

}  // namespace
}  // namespace planish::testing
