#include "formats/archive.hpp"

#include "base/fail.hpp"

#ifdef PLANISH_ARCHIVES

#include <archive.h>
#include <archive_entry.h>

#include <algorithm>
#include <memory>
#include <utility>

#include "base/os/os.hpp"

namespace planish {
namespace {

constexpr uint64_t kMaxExpansion = uint64_t{4} << 30;
// What an entry counts as, so that millions of empty ones are refused too.
constexpr uint64_t kMinEntryBytes = 4096;
// 1980, since some tools take an earlier time for an error.
constexpr time_t kFixedTime = 315532800;

la_ssize_t append_to(struct archive* /*writer*/, void* file, const void* data, size_t size) noexcept {
  try {
    static_cast<std::string*>(file)->append(static_cast<const char*>(data), size);
    return static_cast<la_ssize_t>(size);
  } catch (const std::bad_alloc&) {
    return -1;
  }
}

/// Nothing if libarchive could not decode it.
std::optional<std::string> name_of(archive_entry* entry) {
#ifdef _WIN32
  // Its other forms of the name pass through a code page.
  const wchar_t* const name = archive_entry_pathname_w(entry);
  return name != nullptr ? std::optional(std::filesystem::path(std::wstring(name)).string()) : std::nullopt;
#else
  const char* const name = archive_entry_pathname(entry);
  return name != nullptr ? std::optional<std::string>(name) : std::nullopt;
#endif
}

void read_members(std::string_view archive, std::string_view name,
                  FunctionRef<void(std::string, std::string_view)> visit) {
  const std::unique_ptr<struct archive, decltype(&archive_read_free)> reader(archive_read_new(),
                                                                             archive_read_free);
  const auto expect = [&](bool condition) {
    if (condition) return;
    const char* const cause = archive_error_string(reader.get());
    fail(ErrorCode::truncated_file, "the archive {} is damaged or cut short: {}", name,
         cause != nullptr ? cause : "a file is not of its stated size");
  };
  if (is_tar(archive) || is_gzip(archive)) {
    archive_read_support_filter_gzip(reader.get());
    archive_read_support_format_tar(reader.get());
    archive_read_support_format_raw(reader.get());
  } else {
    archive_read_support_format_zip_seekable(reader.get());
  }
#ifdef _WIN32
  archive_read_set_options(reader.get(), "hdrcharset=UTF-8");
#endif
  expect(archive_read_open_memory(reader.get(), archive.data(), archive.size()) == ARCHIVE_OK);

  uint64_t room = archive.size() + kMaxExpansion;
  archive_entry* entry = nullptr;
  for (int status = 0; (status = archive_read_next_header(reader.get(), &entry)) != ARCHIVE_EOF;) {
    expect(status == ARCHIVE_OK);
    const std::optional<std::string> member = name_of(entry);
    expect(member.has_value());
    if (archive_format(reader.get()) == ARCHIVE_FORMAT_RAW) {
      fail(ErrorCode::unknown_format, "{} is compressed with gzip, and holds no tar; unpack it", name);
    }
    const auto size = static_cast<uint64_t>(archive_entry_size(entry));
    if (size >= room) fail(ErrorCode::limit_exceeded, "the archive {} expands by more than 4 GiB", name);
    room -= std::min(room, std::max(size, kMinEntryBytes));
    if (archive_entry_filetype(entry) != AE_IFREG) continue;
    // Asking for a byte more reads to the end, where the checksum is verified.
    const auto content = std::make_unique_for_overwrite<char[]>(size + 1);
    expect(std::cmp_equal(archive_read_data(reader.get(), content.get(), size + 1), size));
    visit(member.value_or(""), {content.get(), size});
  }
}

std::string written_tar(const Members& members, std::string_view first, bool gzip) {
  std::string file;
  const std::unique_ptr<struct archive, decltype(&archive_write_free)> writer(archive_write_new(),
                                                                              archive_write_free);
  const auto expect = [&](bool condition) {
    if (!condition) fail(ErrorCode::out_of_memory, "there is no room for the archive");
  };
  archive_write_set_format_gnutar(writer.get());
  if (gzip) {
    archive_write_add_filter_gzip(writer.get());
    archive_write_set_options(writer.get(), "gzip:!timestamp");
  }
  archive_write_set_bytes_in_last_block(writer.get(), 1);
  expect(archive_write_open(writer.get(), &file, nullptr, append_to, nullptr) == ARCHIVE_OK);
  for (const bool is_first : {true, false}) {
    for (const auto& [name, content] : members) {
      if ((name == first) != is_first) continue;
      const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(),
                                                                                archive_entry_free);
      archive_entry_set_pathname(entry.get(), name.c_str());
      archive_entry_set_mode(entry.get(), AE_IFREG | 0644);
      archive_entry_set_mtime(entry.get(), kFixedTime, 0);
      archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
      expect(archive_write_header(writer.get(), entry.get()) >= ARCHIVE_WARN);
      expect(
          std::cmp_equal(archive_write_data(writer.get(), content.data(), content.size()), content.size()));
    }
  }
  expect(archive_write_close(writer.get()) == ARCHIVE_OK);
  return file;
}

}  // namespace

// libarchive converts names to the locale's character set, and drops those that it cannot.
void for_each_member(std::string_view archive, std::string_view name,
                     FunctionRef<void(std::string, std::string_view)> visit) {
  os::with_utf8_locale([&] { read_members(archive, name, visit); });
}

std::string write_tar(const Members& members, std::string_view first, bool gzip) {
  std::string file;
  os::with_utf8_locale([&] { file = written_tar(members, first, gzip); });
  return file;
}

}  // namespace planish

#else

std::string planish::write_tar(const Members& /*members*/, std::string_view /*first*/, bool /*gzip*/) {
  fail(ErrorCode::unknown_format, "this needs archives, and Planish was built with PLANISH_ARCHIVES off");
}

void planish::for_each_member(std::string_view /*archive*/, std::string_view name,
                              FunctionRef<void(std::string, std::string_view)> /*visit*/) {
  fail(ErrorCode::unknown_format, "{} is an archive, and Planish was built with PLANISH_ARCHIVES off", name);
}

#endif
