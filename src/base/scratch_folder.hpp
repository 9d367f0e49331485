#pragma once

#include <string>

namespace planish {

/// A fresh folder among the system's temporary files, which goes with this object, whatever is in it by then.
class ScratchFolder {
 public:
  /// Throws `io_error`.
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

}  // namespace planish
