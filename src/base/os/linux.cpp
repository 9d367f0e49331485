#include <dirent.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <sys/auxv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <algorithm>
#include <clocale>
#include <csignal>
#include <fstream>
#include <thread>

#include "base/fail.hpp"
#include "base/os/os.hpp"
#include "base/path.hpp"

namespace planish::os {
namespace {

/// Repeats a system call that a signal interrupted.
template <class Call>
auto uninterrupted(const Call& call) {
  auto result = call();
  while (result < 0 && errno == EINTR) result = call();
  return result;
}

[[noreturn]] void fail_with_errno(std::string_view action, const Path& path) {
  fail_on_path(action, path, {errno, std::generic_category()});
}

/// Repeats an interrupted call, and throws if it fails.
template <class Call>
auto checked(std::string_view action, const std::string& name, const Call& call) {
  const auto result = uninterrupted(call);
  if (result < 0) fail_with_errno(action, name);
  return result;
}

int open_path(const Path& path, int flags, mode_t mode = 0666) {
  return open(checked_path(path).c_str(), flags | O_CLOEXEC, mode);
}

struct stat status_of(int file, const std::string& name) {
  struct stat status{};
  checked("read", name, [&] { return fstat(file, &status); });
  return status;
}

}  // namespace

Handle Handle::open_regular(const Path& path) {
  // Opening a pipe would otherwise wait for its writer.
  Handle file(checked("read", path, [&] { return open_path(path, O_RDONLY | O_NONBLOCK); }), path);
  const mode_t mode = status_of(file.value_, path).st_mode;
  if (S_ISDIR(mode)) fail_on_path("read", path, std::errc::is_a_directory);
  if (!S_ISREG(mode)) fail(ErrorCode::io_error, "cannot read {}: it is not a regular file", file.name_);
  return file;
}

Handle Handle::open_for_reading(const Path& path) {
  return {checked("read", path, [&] { return open_path(path, O_RDONLY); }), path};
}

Handle Handle::open_for_writing(const Path& path) {
  return {checked("write", path, [&] { return open_path(path, O_WRONLY); }), path};
}

Handle Handle::create(const Path& path, const Path& shown_name) {
  return {checked("write", shown_name, [&] { return open_path(path, O_WRONLY | O_CREAT | O_EXCL); }),
          shown_name};
}

std::optional<Handle> Handle::create_nameless(uint64_t size) {
  // Unlike /tmp, which is often held in memory, /var/tmp is on a disk.
  const char* const chosen = std::getenv("TMPDIR");
  const std::string folder = chosen != nullptr && *chosen != '\0' ? chosen : "/var/tmp";
  // O_EXCL keeps the file from ever being given a name.
  const int value = open_path(folder, O_TMPFILE | O_EXCL | O_RDWR, 0600);
  Handle file(value, "a temporary file in " + folder);
  struct statvfs disk{};
  // Passing the limit on a file's size would kill the process.
  rlimit file_size{};
  const bool has_room = fstatvfs(value, &disk) == 0 && size <= uint64_t{disk.f_bavail} * disk.f_frsize / 2 &&
                        getrlimit(RLIMIT_FSIZE, &file_size) == 0 && size <= file_size.rlim_cur &&
                        uninterrupted([&] { return fallocate(value, 0, 0, static_cast<off_t>(size)); }) == 0;
  return has_room ? std::optional(std::move(file)) : std::nullopt;
}

Handle::~Handle() {
  if (value_ >= 0) close(value_);
}

uint64_t Handle::size() const {
  return status_of(value_, name_).st_size;
}

size_t Handle::read(std::span<char> to) const {
  return checked("read", name_, [&] { return ::read(value_, to.data(), to.size()); });
}

size_t Handle::read_at(uint64_t offset, std::span<char> to) const {
  return checked("read", name_,
                 [&] { return pread(value_, to.data(), to.size(), static_cast<off_t>(offset)); });
}

void Handle::write(std::string_view bytes) const {
  while (!bytes.empty())
    bytes.remove_prefix(checked("write", name_, [&] { return ::write(value_, bytes.data(), bytes.size()); }));
}

void Handle::sync() const {
  checked("write", name_, [&] { return fsync(value_); });
}

std::shared_ptr<void> Handle::map(uint64_t size) const {
  void* const start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, value_, 0);
  if (start == MAP_FAILED) return nullptr;
  return {start, [size](void* address) { munmap(address, size); }};
}

// The copy goes through a pipe, so that it is the kernel that meets a missing page.
size_t read_mapped(std::string_view from, std::span<char> to) {
  int ends[2];
  checked("read", "a mapped file", [&] { return pipe2(ends, O_CLOEXEC | O_NONBLOCK); });
  const ssize_t written = write(ends[1], from.data(), std::min(from.size(), to.size()));
  const ssize_t copied = written > 0 ? read(ends[0], to.data(), written) : 0;
  for (const int end : ends) close(end);
  return std::max<ssize_t>(copied, 0);
}

void drop_pages(std::string_view mapping) {
  if (!mapping.empty()) madvise(const_cast<char*>(mapping.data()), mapping.size(), MADV_DONTNEED);
}

fs::file_status status(const Path& path) {
  std::error_code ignored;
  return fs::status(checked_path(path), ignored);
}

Path real_path(const Path& path) {
  std::error_code ignored;
  return fs::canonical(checked_path(path), ignored);
}

Path listable(Path folder) {
  return folder;
}

void copy_permissions(const Path& from, const Path& to) {
  std::error_code ignored;
  if (const fs::file_status found = os::status(from); fs::exists(found))
    fs::permissions(to, found.permissions() & fs::perms::all, ignored);
}

std::error_code move_file(const Path& from, const Path& to, bool overwrite) {
  std::error_code error;
  // Unlike a rename, a link fails if the name is taken. Some file systems have no links.
  if (!overwrite) fs::create_hard_link(from, to, error);
  if (overwrite || (error && error != std::errc::file_exists)) fs::rename(from, to, error);
  return error;
}

bool has_symbolic_links() {
  return true;
}

void with_folder_locked(const Path& path, FunctionRef<void()> work) {
  const std::unique_ptr<DIR, int (*)(DIR*)> folder(opendir(checked_path(path).c_str()), closedir);
  if (folder) uninterrupted([&] { return flock(dirfd(folder.get()), LOCK_EX); });
  work();
}

bool exchange(const Path& a, const Path& b) {
  if (renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0) return true;
  if (errno != ENOENT && errno != EINVAL) fail_with_errno("write", b);
  return false;
}

Path make_private_folder(const Path& parent) {
  std::string path = parent / "planish-XXXXXX";
  if (mkdtemp(path.data()) == nullptr) fail_with_errno("make a folder in", parent);
  return path;
}

std::shared_ptr<void> allocate_huge_pages(size_t bytes) {
  const size_t length = bytes + kHugePageBytes;
  void* const mapping = mmap(nullptr, length, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping == MAP_FAILED) return nullptr;
  void* start = mapping;
  size_t room = length;
  std::align(kHugePageBytes, bytes, start, room);
  madvise(start, bytes, MADV_HUGEPAGE);
  return {start, [mapping, length](void*) { munmap(mapping, length); }};
}

uint64_t process_id() {
  return getpid();
}

void on_fork(void (*before)(), void (*in_parent)(), void (*in_child)()) {
  pthread_atfork(before, in_parent, in_child);
}

void handle_termination_signals(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction action{};
    if (sigaction(signal, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    action.sa_handler = handler;
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

void end_by_signal(int signal) {
  std::signal(signal, SIG_DFL);
  kill(getpid(), signal);
}

void* find_symbol(const Path& library, const char* name) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::io_error, "cannot load the library {}", std::string(dlerror()));
  return dlsym(handle, name);
}

void* load_symbol(const Path& path, const char* name) {
  // The loader has one code for every failure.
  Handle::open_regular(path);
  return find_symbol(path.has_parent_path() ? path : "." / path, name);
}

void with_utf8_locale(FunctionRef<void()> work) {
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const std::unique_ptr<std::remove_pointer_t<locale_t>, locale_t (*)(locale_t)> restore(uselocale(kUtf8),
                                                                                         uselocale);
  work();
}

double coarse_seconds() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_nsec) * 1e-9;
}

size_t usable_cores() {
  size_t cores = std::thread::hardware_concurrency();
  if (cpu_set_t mask; sched_getaffinity(0, sizeof mask, &mask) == 0)
    cores = static_cast<size_t>(CPU_COUNT(&mask));
  // Without a quota, cgroup v2 says "max" and v1 says -1.
  int64_t quota = 0;
  int64_t period = 0;
  if (!(std::ifstream("/sys/fs/cgroup/cpu.max") >> quota >> period)) {
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_quota_us") >> quota;
    std::ifstream("/sys/fs/cgroup/cpu/cpu.cfs_period_us") >> period;
  }
  if (quota > 0 && period > 0) cores = std::min(cores, static_cast<size_t>((quota + period - 1) / period));
  return std::max<size_t>(cores, 1);
}

int64_t level2_cache_bytes() {
  static const int64_t kReported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return kReported > 0 ? kReported : kUsualLevel2Bytes;
}

#ifndef __x86_64__

Core processor_core() {
  return Core::other;
}

bool has_extension(Extension extension) {
  switch (extension) {
#ifdef __aarch64__
    case Extension::neon_dot:
      return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
    case Extension::neon_i8mm:
      return (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0;
    case Extension::bfloat16_dot:
      return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
#endif
    default:
      return false;
  }
}

#endif

}  // namespace planish::os
