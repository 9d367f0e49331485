#include <dlfcn.h>
#include <fcntl.h>
#include <fnmatch.h>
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

[[noreturn]] void fail_with_errno(std::string_view action, const fs::path& path) {
  fail_on_path(action, path, {errno, std::generic_category()});
}

/// Repeats an interrupted call, and throws if it fails.
template <class Call>
auto checked(std::string_view action, const std::string& name, const Call& call) {
  const auto result = uninterrupted(call);
  if (result < 0) fail_with_errno(action, name);
  return result;
}

int open_path(const fs::path& path, int flags, mode_t mode = 0666) {
  return open(checked_path(path).c_str(), flags | O_CLOEXEC, mode);
}

struct stat status_of(int file, const std::string& name) {
  struct stat status{};
  checked("read", name, [&] { return fstat(file, &status); });
  return status;
}

}  // namespace

Handle Handle::open_regular(const fs::path& path) {
  // Opening a pipe would otherwise wait for its writer.
  Handle file(checked("read", path, [&] { return open_path(path, O_RDONLY | O_NONBLOCK); }), path);
  const mode_t mode = status_of(file.value_, path).st_mode;
  if (S_ISDIR(mode)) fail_on_path("read", path, std::errc::is_a_directory);
  if (!S_ISREG(mode)) fail(ErrorCode::io_error, "cannot read {}: it is not a regular file", file.name_);
  return file;
}

Handle Handle::open_for_reading(const fs::path& path) {
  return {checked("read", path, [&] { return open_path(path, O_RDONLY); }), path};
}

Handle Handle::open_for_writing(const fs::path& path) {
  return {checked("write", path, [&] { return open_path(path, O_WRONLY); }), path};
}

Handle Handle::create(const fs::path& path, const fs::path& shown_name) {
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

Handle Handle::lock_folder(const fs::path& path) {
  const int value = open_path(path, O_RDONLY | O_DIRECTORY);
  uninterrupted([&] { return flock(value, LOCK_EX); });
  return {value, path};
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

bool exchange(const fs::path& a, const fs::path& b) {
  if (renameat2(AT_FDCWD, a.c_str(), AT_FDCWD, b.c_str(), RENAME_EXCHANGE) == 0) return true;
  if (errno != ENOENT && errno != EINVAL) fail_with_errno("write", b);
  return false;
}

fs::path make_private_folder(const fs::path& parent) {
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

void* find_symbol(const fs::path& library, const char* name) {
  void* const handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) fail(ErrorCode::io_error, "cannot load the library {}", std::string(dlerror()));
  return dlsym(handle, name);
}

void* load_symbol(const fs::path& path, const char* name) {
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

bool matches_wildcards(const std::string& pattern, const std::string& name) {
  return fnmatch(pattern.c_str(), name.c_str(), FNM_NOESCAPE) == 0;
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
  constexpr int64_t kUsual = 512 << 10;
  static const int64_t kReported = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return kReported > 0 ? kReported : kUsual;
}

Core processor_core() {
#if defined(__x86_64__)
  // The two are of one family.
  if (__builtin_cpu_is("amdfam19h")) return __builtin_cpu_supports("gfni") ? Core::zen4 : Core::zen3;
  // GCC 12 has no name for the next family, which is AMD's first with this extension.
  if (__builtin_cpu_is("amd") && __builtin_cpu_supports("avx512vp2intersect")) return Core::zen5;
#endif
  return Core::other;
}

bool has_extension(Extension extension) {
  switch (extension) {
#if defined(__x86_64__)
    case Extension::avx_vnni:
      return __builtin_cpu_supports("avxvnni");
    case Extension::avx512_vnni:
      return __builtin_cpu_supports("avx512vnni");
    case Extension::bfloat16_dot:
      return __builtin_cpu_supports("avx512bf16");
#elif defined(__aarch64__)
    case Extension::bfloat16_dot:
      return (getauxval(AT_HWCAP2) & HWCAP2_BF16) != 0;
    case Extension::neon_dot:
      return (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
    default:
      return false;
  }
}

}  // namespace planish::os
