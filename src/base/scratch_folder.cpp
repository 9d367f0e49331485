#include "base/scratch_folder.hpp"

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>

#include "base/fail.hpp"

namespace planish {

ScratchFolder::ScratchFolder() {
  std::error_code error;
  const std::filesystem::path parent = std::filesystem::temp_directory_path(error);
  if (error) fail(ErrorCode::io_error, "there is no folder for temporary files: {}", error.message());
  path_ = (parent / "planish-XXXXXX").string();
  if (mkdtemp(path_.data()) == nullptr) {
    fail(ErrorCode::io_error, "cannot make a folder in {}: {}", parent.string(),
         std::string(std::strerror(errno)));
  }
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

}  // namespace planish
