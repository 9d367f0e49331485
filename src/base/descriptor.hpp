// File descriptors, for the files of this folder.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

#include "base/folders.hpp"

namespace planish {

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

class Descriptor {
 public:
  explicit Descriptor(int value) : value_(value) {}
  /// If the file cannot be opened, `errno` says why.
  Descriptor(const std::string& path, int flags, mode_t mode = 0666)
      : value_(uninterrupted([&] { return open(c_path(path), flags | O_CLOEXEC, mode); })) {}
  Descriptor(Descriptor&& other) noexcept : value_(other.release()) {}
  ~Descriptor() {
    if (is_open()) close(value_);
  }

  bool is_open() const { return value_ >= 0; }
  int get() const { return value_; }
  int release() { return std::exchange(value_, -1); }

  /// `path` is for the error's message.
  void write_all(std::string_view bytes, const std::string& path) const {
    while (!bytes.empty()) {
      const ssize_t count = uninterrupted([&] { return write(value_, bytes.data(), bytes.size()); });
      if (count < 0) fail_on_path("write", path);
      bytes.remove_prefix(count);
    }
  }

 private:
  int value_;
};

}  // namespace planish
