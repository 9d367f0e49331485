// All that Planish needs from the operating system beyond the C++ library. Each system has one file beside
// this.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>

#include "base/function_ref.hpp"
#include "planish/path.hpp"

namespace planish::os {

// Files. Errors name the path and the cause.

/// An open file, pipe or device.
class Handle {
 public:
  /// Throws unless it is a regular file.
  static Handle open_regular(const Path& path);
  /// These two wait for the other end of a pipe.
  static Handle open_for_reading(const Path& path);
  static Handle open_for_writing(const Path& path);
  /// Makes a file that must not exist yet. Errors call it by `shown_name`.
  static Handle create(const Path& path, const Path& shown_name);
  /// Makes a file of this size that nobody else can open, and that goes with its last handle or mapping, in a
  /// folder that is on a disk. Gives nothing if there is no such folder, or if the file would take more than
  /// half of its free space.
  static std::optional<Handle> create_nameless(uint64_t size);

  Handle(Handle&& other) noexcept : value_(std::exchange(other.value_, -1)), name_(std::move(other.name_)) {}
  ~Handle();

  uint64_t size() const;
  /// These return how many bytes they have read, which is 0 only at the end.
  size_t read(std::span<char> to) const;
  size_t read_at(uint64_t offset, std::span<char> to) const;
  void write(std::string_view bytes) const;
  /// Returns once what has been written is on the disk.
  void sync() const;
  /// Maps the first bytes, read-only. The mapping outlives the handle. Null if the system refuses.
  std::shared_ptr<void> map(uint64_t size) const;

 private:
  Handle(intptr_t value, std::string name) : value_(value), name_(std::move(name)) {}

  intptr_t value_;
  std::string name_;
};

/// Copies from a mapped file, and returns how many bytes it has copied. If the file has been cut short that
/// is 0, where a plain copy would kill the process.
size_t read_mapped(std::string_view from, std::span<char> to);
/// Takes a mapped file's pages out of the process's memory. They come back when they are next read.
void drop_pages(std::string_view mapping);

/// Of what the path leads to. One that cannot be examined counts as missing.
std::filesystem::file_status status(const Path& path);
/// Absolute, with every link followed; empty if there is no such file.
Path real_path(const Path& path);
/// The same path. Throws `io_error` if it is too long for `std::filesystem` to list the folder.
Path listable(Path folder);
/// As far as the file system has any.
void copy_permissions(const Path& from, const Path& to);
/// Gives a file another name, even that of a file that is open. It may keep its old name too.
std::error_code move_file(const Path& from, const Path& to, bool overwrite);
/// Whether any program may make them, where the file system has them.
bool has_symbolic_links();
/// Runs `work` while no other caller of this does for that folder. Without locks, it just runs it.
void with_folder_locked(const Path& path, FunctionRef<void()> work);
/// Swaps two files or folders in one step. False if one is missing, or the file system cannot do that.
bool exchange(const Path& a, const Path& b);
/// Makes a fresh folder in `parent` that only this user can enter.
Path make_private_folder(const Path& parent);

// Memory.

inline constexpr size_t kHugePageBytes = size_t{2} << 20;
/// Null if the system refuses.
std::shared_ptr<void> allocate_huge_pages(size_t bytes);

// The process.

uint64_t process_id();
/// Calls `before` ahead of each fork, and afterwards one of the others in each process. Any may be null.
void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)());
/// Has `handler` take the signals that ask a process to end, except those that it ignores or handles already.
void handle_termination_signals(void (*handler)(int));
/// Ends the process as that signal does by default. It may be called from a handler.
void end_by_signal(int signal);

/// Loads a shared library for good, and gives the address of its symbol, or null if it has none. A name
/// without a folder is looked for where the system keeps libraries. Throws `io_error`.
void* find_symbol(const Path& library, const char* name);
/// The same for the library at this very path. Also throws `file_not_found` or `is_a_directory`.
void* load_symbol(const Path& path, const char* name);

/// Runs `work` while the C library takes this thread's text to be UTF-8, whatever locale the host has set.
void with_utf8_locale(FunctionRef<void()> work);

/// Seconds since some fixed time, right to a few milliseconds. It is several times quicker to read than
/// `std::chrono::steady_clock`.
double coarse_seconds();

// The processor. Debian 12's cpuinfo dates from 2022, and lacks AVX-VNNI and AMD's cores from Zen 4 on.

/// The cores that the process may use, within its affinity and its container's quota.
size_t usable_cores();
/// Of one core, or the usual size if the system does not say.
int64_t level2_cache_bytes();
inline constexpr int64_t kUsualLevel2Bytes = 512 << 10;

/// Instructions that only some processors of an instruction set have.
enum class Extension : uint8_t { avx_vnni, avx512_vnni, neon_dot, neon_i8mm, bfloat16_dot };
bool has_extension(Extension extension);

/// The designs of core that some kernel is chosen for.
enum class Core : uint8_t { other, zen3, zen4, zen5 };
Core processor_core();

}  // namespace planish::os
