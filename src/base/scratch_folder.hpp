#pragma once

#include "base/os/os.hpp"
#include "base/path.hpp"

namespace planish {

/// A fresh folder among the system's temporary files, which goes with this object, whatever is in it by then.
class ScratchFolder {
 public:
  ScratchFolder()
      : path_(os::make_private_folder(acting_on_path("find", "the folder for temporary files", [] {
                return fs::temp_directory_path();
              })).string()) {}
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder() {
    std::error_code ignored;
    fs::remove_all(Path(path_), ignored);
  }

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace planish
