#include "base/scratch_folder.hpp"

#include <cstdlib>
#include <filesystem>

#include "base/fail.hpp"
#include "base/folders.hpp"

namespace planish {

ScratchFolder::ScratchFolder() {
  std::error_code error;
  const std::string parent = std::filesystem::temp_directory_path(error).string();
  if (error) fail(ErrorCode::io_error, "there is no folder for temporary files: {}", error.message());
  path_ = join_path(parent, "planish-XXXXXX");
  if (mkdtemp(path_.data()) == nullptr) fail_on_path("make a folder in", parent);
}

ScratchFolder::~ScratchFolder() {
  remove_tree(path_);
}

}  // namespace planish
