#define NOMINMAX
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// It needs the types of windows.h.
#include <sddl.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <chrono>
#include <csignal>
#include <cstring>
#include <vector>

#include "base/fail.hpp"
#include "base/os/os.hpp"
#include "base/path.hpp"

namespace planish::os {
namespace {

// As on other systems, a file that Planish has open can still be renamed, replaced and removed.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;
constexpr size_t kMaxTransferBytes = size_t{1} << 30;
constexpr std::wstring_view kVerbatim = LR"(\\?\)", kVerbatimShare = LR"(\\?\UNC\)", kDevice = LR"(\\.\)";

using OwnedHandle = std::unique_ptr<void, decltype(&CloseHandle)>;

// The threads of the pool run the library's code for as long as the process lives, so FreeLibrary must not
// unmap it.
[[maybe_unused]] const bool kIsPinned = [] {
  HMODULE module = nullptr;
  return GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_PIN | GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS,
                            kVerbatim.data(), &module) != 0;
}();

HANDLE native(intptr_t value) {
  return reinterpret_cast<HANDLE>(value);
}

std::error_code last_error() {
  return {static_cast<int>(GetLastError()), std::system_category()};
}

void check(bool has_succeeded, std::string_view action, const std::string& name) {
  if (has_succeeded) return;
  const std::error_code cause = last_error();
  fail_on_path(action, name, cause);
}

/// For a function that gives the size that it needs when the buffer is too small. Empty if it fails.
template <class Fill>
std::wstring text_from(const Fill& fill) {
  std::wstring result(fill(nullptr, 0), L'\0');
  const DWORD length = fill(result.data(), static_cast<DWORD>(result.size()));
  result.resize(length < result.size() ? length : 0);
  return result;
}

/// The form in which a path may be longer than 260 characters, whatever the system's settings.
std::wstring verbatim(const Path& path) {
  const std::wstring given = checked_path(path).native();
  const std::wstring full =
      text_from([&](wchar_t* to, DWORD room) { return GetFullPathNameW(given.c_str(), room, to, nullptr); });
  if (full.empty() || full.starts_with(kVerbatim) || full.starts_with(kDevice)) return full;
  return full.starts_with(LR"(\\)") ? std::wstring(kVerbatimShare) + full.substr(2)
                                    : std::wstring(kVerbatim) + full;
}

bool is_standard_input(const Path& path) {
  return path == "/dev/stdin";
}

/// -1 if it fails. Only with backup semantics can a folder be opened.
intptr_t open_path(const Path& path, DWORD access, DWORD disposition = OPEN_EXISTING,
                   DWORD flags = FILE_FLAG_BACKUP_SEMANTICS) {
  return reinterpret_cast<intptr_t>(
      CreateFileW(verbatim(path).c_str(), access, kShareAll, nullptr, disposition, flags, nullptr));
}

intptr_t duplicate(HANDLE handle) {
  HANDLE copy = nullptr;
  const bool has_copy = DuplicateHandle(GetCurrentProcess(), handle, GetCurrentProcess(), &copy, 0, FALSE,
                                        DUPLICATE_SAME_ACCESS);
  return has_copy ? reinterpret_cast<intptr_t>(copy) : -1;
}

bool passes_link(std::wstring name) {
  for (size_t end = name.size(); end != std::wstring::npos && end > kVerbatim.size();
       end = name.rfind(L'\\')) {
    name.resize(end);
    const DWORD attributes = GetFileAttributesW(name.c_str());
    if (attributes != INVALID_FILE_ATTRIBUTES && (attributes & FILE_ATTRIBUTE_REPARSE_POINT) != 0)
      return true;
  }
  return false;
}

size_t read_some(HANDLE file, std::span<char> to, OVERLAPPED* position, const std::string& name) {
  DWORD count = 0;
  check(ReadFile(file, to.data(), static_cast<DWORD>(std::min(to.size(), kMaxTransferBytes)), &count,
                 position) ||
            GetLastError() == ERROR_HANDLE_EOF || GetLastError() == ERROR_BROKEN_PIPE,
        "read", name);
  return count;
}

/// Replaces even a file that is open, in one step. It needs NTFS, and Windows 10 of 2016 or later.
bool rename_as_posix_does(const Path& from, const std::wstring& to) {
  constexpr auto kFileRenameInfoEx = static_cast<FILE_INFO_BY_HANDLE_CLASS>(22);
  constexpr DWORD kReplaceWithPosixSemantics = 0x3;
  const intptr_t file = open_path(from, DELETE);
  if (file == -1) return false;
  const OwnedHandle owner(native(file), CloseHandle);
  std::vector<std::byte> bytes(sizeof(FILE_RENAME_INFO) + to.size() * sizeof(wchar_t));
  auto* const request = reinterpret_cast<FILE_RENAME_INFO*>(bytes.data());
  // Older headers lack the flags, which come first.
  std::memcpy(request, &kReplaceWithPosixSemantics, sizeof(DWORD));
  request->FileNameLength = static_cast<DWORD>(to.copy(request->FileName, to.size()) * sizeof(wchar_t));
  return SetFileInformationByHandle(owner.get(), kFileRenameInfoEx, request,
                                    static_cast<DWORD>(bytes.size()));
}

/// Two processes never have one id at a time, but one that was killed may have left its files.
std::string fresh_name() {
  static std::atomic<uint64_t> count;
  return text("planish-{}-{}-{:x}", process_id(), count++, GetTickCount64());
}

void* symbol_in(const std::wstring& library, DWORD places, const Path& shown_name, const char* name) {
  const HMODULE module = LoadLibraryExW(library.c_str(), nullptr, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS | places);
  if (const std::error_code cause = last_error(); module == nullptr)
    fail(ErrorCode::io_error, "cannot load the library {}: {}", shown_name.string(), cause.message());
  return reinterpret_cast<void*>(GetProcAddress(module, name));
}

}  // namespace

#ifdef __MINGW32__
// MinGW's own sine and cosine are the x87's instructions, which are wrong for large arguments. These hide
// them behind the system's.
extern "C" {
extern double (*__imp_sin)(double), (*__imp_cos)(double);
double sin(double x) {
  return __imp_sin(x);
}
double cos(double x) {
  return __imp_cos(x);
}
float sinf(float x) {
  return static_cast<float>(__imp_sin(x));
}
float cosf(float x) {
  return static_cast<float>(__imp_cos(x));
}
}
#endif

Handle Handle::open_regular(const Path& path) {
  const fs::file_status found = os::status(path);
  if (fs::is_directory(found)) fail_on_path("read", path, std::errc::is_a_directory);
  if (fs::is_other(found))
    fail(ErrorCode::io_error, "cannot read {}: it is not a regular file", path.string());
  return open_for_reading(path);
}

Handle Handle::open_for_reading(const Path& path) {
  Handle file(-1, path.string());
  file.value_ =
      is_standard_input(path) ? duplicate(GetStdHandle(STD_INPUT_HANDLE)) : open_path(path, GENERIC_READ);
  check(file.value_ != -1, "read", file.name_);
  return file;
}

Handle Handle::open_for_writing(const Path& path) {
  if (fs::is_directory(os::status(path))) fail_on_path("write", path, std::errc::is_a_directory);
  Handle file(-1, path.string());
  file.value_ = open_path(path, GENERIC_WRITE);
  check(file.value_ != -1, "write", file.name_);
  return file;
}

Handle Handle::create(const Path& path, const Path& shown_name) {
  Handle file(-1, shown_name.string());
  file.value_ = open_path(path, GENERIC_WRITE, CREATE_NEW);
  check(file.value_ != -1, "write", file.name_);
  return file;
}

std::optional<Handle> Handle::create_nameless(uint64_t size) {
  const Path folder(text_from([](wchar_t* to, DWORD room) { return GetTempPathW(room, to); }));
  ULARGE_INTEGER room{};
  if (!GetDiskFreeSpaceExW(folder.c_str(), &room, nullptr, nullptr) || size > room.QuadPart / 2)
    return std::nullopt;
  // It has a name, but nobody else can open it, and the system removes it however the process ends.
  Handle file(reinterpret_cast<intptr_t>(CreateFileW(
                  verbatim(folder / fresh_name()).c_str(), GENERIC_READ | GENERIC_WRITE, 0, nullptr,
                  CREATE_NEW, FILE_ATTRIBUTE_TEMPORARY | FILE_FLAG_DELETE_ON_CLOSE, nullptr)),
              "a temporary file in " + folder.string());
  FILE_END_OF_FILE_INFO end{};
  end.EndOfFile.QuadPart = static_cast<LONGLONG>(size);
  if (file.value_ == -1 ||
      !SetFileInformationByHandle(native(file.value_), FileEndOfFileInfo, &end, sizeof end))
    return std::nullopt;
  return file;
}

Handle::~Handle() {
  if (value_ != -1) CloseHandle(native(value_));
}

uint64_t Handle::size() const {
  LARGE_INTEGER bytes{};
  check(GetFileSizeEx(native(value_), &bytes), "read", name_);
  return bytes.QuadPart;
}

size_t Handle::read(std::span<char> to) const {
  return read_some(native(value_), to, nullptr, name_);
}

size_t Handle::read_at(uint64_t offset, std::span<char> to) const {
  OVERLAPPED position{};
  position.Offset = static_cast<DWORD>(offset);
  position.OffsetHigh = static_cast<DWORD>(offset >> 32);
  return read_some(native(value_), to, &position, name_);
}

void Handle::write(std::string_view bytes) const {
  for (DWORD count = 0; !bytes.empty(); bytes.remove_prefix(count)) {
    const auto wanted = static_cast<DWORD>(std::min(bytes.size(), kMaxTransferBytes));
    check(WriteFile(native(value_), bytes.data(), wanted, &count, nullptr), "write", name_);
  }
}

void Handle::sync() const {
  check(FlushFileBuffers(native(value_)), "write", name_);
}

std::shared_ptr<void> Handle::map(uint64_t size) const {
  const OwnedHandle section(CreateFileMappingW(native(value_), nullptr, PAGE_READONLY, 0, 0, nullptr),
                            CloseHandle);
  void* const start = section ? MapViewOfFile(section.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (start == nullptr) return nullptr;
  // A temporary file goes when its last handle is closed, which must not happen while it is mapped.
  return {start, [file = duplicate(native(value_))](void* view) {
            UnmapViewOfFile(view);
            if (file != -1) CloseHandle(native(file));
          }};
}

// Windows does not let a mapped file be cut short.
size_t read_mapped(std::string_view from, std::span<char> to) {
  return from.copy(to.data(), to.size());
}

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(std::string_view mapping) {
  if (!mapping.empty()) VirtualUnlock(const_cast<char*>(mapping.data()), mapping.size());
}

fs::file_status status(const Path& path) {
  using enum fs::file_type;
  const std::wstring name = verbatim(path);
  // To open a pipe would use up its one connection.
  if (is_standard_input(path) || name.starts_with(LR"(\\.\pipe\)")) return fs::file_status(fifo);
  if (name.starts_with(kDevice)) return fs::file_status(character);
  const DWORD attributes = GetFileAttributesW(name.c_str());
  if (attributes == INVALID_FILE_ATTRIBUTES) return fs::file_status(not_found);
  return fs::file_status((attributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? directory : regular);
}

Path real_path(const Path& path) {
  const intptr_t file = open_path(path, 0);
  if (file == -1) return {};
  const OwnedHandle owner(native(file), CloseHandle);
  std::wstring found =
      text_from([&](wchar_t* to, DWORD room) { return GetFinalPathNameByHandleW(owner.get(), to, room, 0); });
  // Some volumes cannot say, nor can Wine for a long path.
  if (found.empty() && !passes_link(verbatim(path))) found = verbatim(path);
  if (found.starts_with(kVerbatimShare)) return fs::path(LR"(\\)" + found.substr(kVerbatimShare.size()));
  return fs::path(found.starts_with(kVerbatim) ? found.substr(kVerbatim.size()) : found);
}

// MinGW appends "\*" in a buffer of MAX_PATH characters, and does not notice when the path overflows it.
Path listable(Path folder) {
  if (fs::absolute(folder).native().size() + 3 > MAX_PATH)
    fail_on_path("list", folder, std::errc::filename_too_long);
  return folder;
}

void copy_permissions(const Path& from, const Path& to) {
  const std::wstring source = verbatim(from);
  DWORD size = 0;
  GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, nullptr, 0, &size);
  std::vector<std::byte> descriptor(size);
  if (size > 0 && GetFileSecurityW(source.c_str(), DACL_SECURITY_INFORMATION, descriptor.data(), size, &size))
    SetFileSecurityW(verbatim(to).c_str(), DACL_SECURITY_INFORMATION, descriptor.data());
}

std::error_code move_file(const Path& from, const Path& to, bool overwrite) {
  const std::wstring source = verbatim(from), target = verbatim(to);
  if (MoveFileExW(source.c_str(), target.c_str(),
                  MOVEFILE_WRITE_THROUGH | (overwrite ? MOVEFILE_REPLACE_EXISTING : 0)))
    return {};
  const std::error_code cause = last_error();
  if (!overwrite || cause != std::errc::permission_denied) return cause;
  // The old file is open, as it is when an engine that was loaded from it is saved again.
  if (rename_as_posix_does(from, target)) return {};
  // Other file systems let it be moved aside.
  const std::wstring aside = source + L".old";
  if (!MoveFileExW(target.c_str(), aside.c_str(), 0)) return cause;
  const bool has_moved = MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_WRITE_THROUGH);
  has_moved ? DeleteFileW(aside.c_str()) : MoveFileExW(aside.c_str(), target.c_str(), 0);
  return has_moved ? std::error_code() : cause;
}

bool exchange(const Path& /*a*/, const Path& /*b*/) {
  return false;
}

// Making one takes a privilege, and one that leads to a folder cannot be replaced by a rename.
bool has_symbolic_links() {
  return false;
}

// A mutex that has a name is released when its owner is killed.
void with_folder_locked(const Path& path, FunctionRef<void()> work) {
  const std::string name = text("planish-folder-{:x}", std::hash<std::wstring>()(real_path(path).native()));
  const OwnedHandle mutex(CreateMutexA(nullptr, FALSE, name.c_str()), CloseHandle);
  if (mutex) WaitForSingleObject(mutex.get(), INFINITE);
  const OwnedHandle held(mutex.get(), ReleaseMutex);
  work();
}

Path make_private_folder(const Path& parent) {
  // Full access for the owner and the system, and nothing from the parent.
  constexpr const wchar_t* kAccess = L"D:P(A;OICI;FA;;;OW)(A;OICI;FA;;;SY)";
  const Path path = parent / fresh_name();
  SECURITY_ATTRIBUTES security{sizeof security};
  check(ConvertStringSecurityDescriptorToSecurityDescriptorW(kAccess, SDDL_REVISION_1,
                                                             &security.lpSecurityDescriptor, nullptr),
        "make a folder in", parent.string());
  const std::unique_ptr<void, decltype(&LocalFree)> descriptor(security.lpSecurityDescriptor, LocalFree);
  if (!CreateDirectoryW(verbatim(path).c_str(), &security))
    fail_on_path("make a folder in", parent, last_error());
  return path;
}

// Large pages take a privilege that programs seldom have, so these are ordinary ones.
std::shared_ptr<void> allocate_huge_pages(size_t bytes) {
  void* const start = VirtualAlloc(nullptr, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
  if (start == nullptr) return nullptr;
  return {start, [](void* pages) { VirtualFree(pages, 0, MEM_RELEASE); }};
}

uint64_t process_id() {
  return GetCurrentProcessId();
}

void on_fork(void (* /*before*/)(), void (* /*in_parent*/)(), void (* /*in_child*/)()) {}

void handle_termination_signals(void (*handler)(int)) {
  for (const int signal : {SIGINT, SIGTERM, SIGBREAK}) {
    if (const auto previous = std::signal(signal, handler); previous != SIG_DFL)
      std::signal(signal, previous);
  }
}

void end_by_signal(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void* find_symbol(const Path& library, const char* name) {
  return library.has_parent_path() ? load_symbol(library, name)
                                   : symbol_in(library.native(), 0, library, name);
}

void* load_symbol(const Path& path, const char* name) {
  Handle::open_regular(path);
  return symbol_in(verbatim(path), LOAD_LIBRARY_SEARCH_DLL_LOAD_DIR, path, name);
}

// MinGW's C library has no such locale.
void with_utf8_locale(FunctionRef<void()> work) {
  work();
}

// The tick count advances only every 16 ms, and the precise clock is quick to read here.
double coarse_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

size_t usable_cores() {
  DWORD_PTR allowed = 0, present = 0;
  // The masks are those of one group of up to 64 cores.
  const bool is_limited =
      GetProcessAffinityMask(GetCurrentProcess(), &allowed, &present) && allowed != present;
  return std::max<size_t>(is_limited ? std::popcount(allowed) : GetActiveProcessorCount(ALL_PROCESSOR_GROUPS),
                          1);
}

int64_t level2_cache_bytes() {
  static const int64_t kBytes = []() -> int64_t {
    DWORD size = 0;
    GetLogicalProcessorInformation(nullptr, &size);
    std::vector<SYSTEM_LOGICAL_PROCESSOR_INFORMATION> parts(size /
                                                            sizeof(SYSTEM_LOGICAL_PROCESSOR_INFORMATION));
    GetLogicalProcessorInformation(parts.data(), &size);
    for (const SYSTEM_LOGICAL_PROCESSOR_INFORMATION& part : parts) {
      if (part.Relationship == RelationCache && part.Cache.Level == 2) return part.Cache.Size;
    }
    return kUsualLevel2Bytes;
  }();
  return kBytes;
}

}  // namespace planish::os
