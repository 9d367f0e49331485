#include "base/path.hpp"

#include "base/fail.hpp"

namespace planish {

Path checked_path(Path path) {
  if (path.native().find(fs::path::value_type()) != fs::path::string_type::npos)
    fail(ErrorCode::io_error, "a path cannot hold a NUL character");
  return path;
}

void fail_on_path(std::string_view action, const Path& path, std::error_code cause) {
  using enum std::errc;
  ErrorCode code = ErrorCode::io_error;
  if (cause == no_such_file_or_directory || cause == not_a_directory) code = ErrorCode::file_not_found;
  if (cause == is_a_directory) code = ErrorCode::is_a_directory;
  if (cause == file_exists) code = ErrorCode::file_exists;
  if (cause == not_enough_memory) code = ErrorCode::out_of_memory;
  fail(code, "cannot {} {}: {}", action, path.string(), cause.message());
}

}  // namespace planish
