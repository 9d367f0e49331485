#include "base/file.hpp"

#include <gtest/gtest.h>

#include <filesystem>

#include "base/fail.hpp"
#include "base/save.hpp"
#include "support/files.hpp"

namespace planish {
namespace {

size_t count_files(const std::string& folder) {
  return std::distance(std::filesystem::directory_iterator(folder), {});
}

TEST(File, ReadsRangesAndRefusesThosePastTheEnd) {
  const TemporaryFolder folder;
  write_file(folder / "a", "0123456789");
  const File file(folder / "a");
  EXPECT_EQ(file.read(3, 4).view, "3456");
  EXPECT_EQ(file.map().view, "0123456789");
  EXPECT_EQ(code_thrown_by([&] { file.read(8, 3); }), ErrorCode::truncated_file);
  EXPECT_EQ(code_thrown_by([&] { file.read(UINT64_MAX, 2); }), ErrorCode::truncated_file);
}

TEST(File, ReplacingOneLeavesItsReadersTheOldBytes) {
  const TemporaryFolder folder;
  write_file(folder / "a", "old");
  Bytes mapped = File(folder / "a").map();
  write_file(folder / "a", "newer");
  EXPECT_EQ(mapped.view, "old");
  EXPECT_EQ(read_file(folder / "a").view, "newer");
  // Without NTFS, Windows keeps a name for the old file until then.
  mapped = {};
  EXPECT_EQ(count_files(folder / ""), 1);
}

TEST(File, APathMayBeLongAndHoldAnyLetter) {
  const TemporaryFolder folder;
  const std::string name = "mod\u00e8le \u6a21\u578b \U0001F600";
  const std::string deep = text("{0}/{1}/{2}/{2}", folder.path(), name, std::string(200, 'd'));
  std::filesystem::create_directories(Path(deep));
  write_file(deep + "/" + name, "old");
  EXPECT_EQ(code_thrown_by([&] { write_file(deep + "/" + name, "new", false); }), ErrorCode::file_exists);
  EXPECT_EQ(read_file(deep + "/" + name).view, "old");
  EXPECT_TRUE(std::filesystem::directory_iterator(Path(folder.path()))->path().filename().u8string() ==
              u8"mod\u00e8le \u6a21\u578b \U0001F600");
#ifdef _WIN32
  EXPECT_EQ(code_thrown_by([&] { os::listable(Path(deep)); }), ErrorCode::io_error);
#endif
  EXPECT_EQ(code_thrown_by([&] { read_file(deep); }), ErrorCode::is_a_directory);
  EXPECT_EQ(code_thrown_by([&] { read_file(deep + "/none/" + name); }), ErrorCode::file_not_found);
}

TEST(File, AStreamIsHeldToTheLimitThatItsStartGives) {
  constexpr size_t kLimit = 3 << 20;
  const auto read_stream_of = [](size_t left) {
    const auto read_some = [&](char* to, size_t room) {
      const size_t count = std::min({left, room, size_t{70'000}});
      std::fill_n(to, count, 'a');
      left -= count;
      return count;
    };
    return read_to_end(read_some, [](std::string_view head) { return head.starts_with("aa") ? kLimit : 0; });
  };
  for (const size_t size : {size_t{0}, size_t{1} << 20, kLimit})
    EXPECT_TRUE(read_stream_of(size).view == std::string(size, 'a')) << size;
  for (const size_t size : {kLimit + 1, SIZE_MAX})
    EXPECT_EQ(code_thrown_by([&] { read_stream_of(size); }), ErrorCode::limit_exceeded);
}

TEST(File, AFailedWriteChangesNothing) {
  const TemporaryFolder folder;
  write_file(folder / "a", "first", false);
  EXPECT_EQ(code_thrown_by([&] { write_file(folder / "a", "second", false); }), ErrorCode::file_exists);
  EXPECT_EQ(code_thrown_by([&] { write_file(folder / "no/a", "second"); }), ErrorCode::file_not_found);
  EXPECT_EQ(code_thrown_by([&] { write_file(folder / "", "second"); }), ErrorCode::is_a_directory);
  EXPECT_EQ(read_file(folder / "a").view, "first");
  EXPECT_EQ(count_files(folder / ""), 1);
}

}  // namespace
}  // namespace planish
