// For tests that write files, or expect an error.
#pragma once

#include <filesystem>
#include <optional>

#include "base/function_ref.hpp"
#include "base/scratch_folder.hpp"
#include "planish/error.hpp"

namespace planish {

class TemporaryFolder : public ScratchFolder {
 public:
  std::string operator/(const char* name) const { return path() + "/" + name; }
};

inline std::optional<ErrorCode> code_thrown_by(FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    return error.code();
  }
  return std::nullopt;
}

}  // namespace planish
