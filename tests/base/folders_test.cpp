#include "base/folders.hpp"

#include <gtest/gtest.h>

#include <filesystem>

#include "base/file.hpp"
#include "base/save.hpp"
#include "support/files.hpp"

namespace planish {
namespace {

TEST(Folders, TidiesPaths) {
  const std::pair<std::string_view, std::string_view> cases[] = {{"a//b/../c/", "a/c"},
                                                                 {"./a/./b", "a/b"},
                                                                 {"a/../../b", "../b"},
                                                                 {"../../a", "../../a"},
                                                                 {"/../a", "/a"},
                                                                 {"a/..", "."},
                                                                 {"/", "/"},
                                                                 {"..a/b..", "..a/b.."}};
  for (const auto& [path, tidy] : cases) EXPECT_EQ(tidy_path(path), tidy) << path;
}

TEST(Folders, NeitherListsNorRemovesThroughALink) {
  const TemporaryFolder folder;
  std::filesystem::create_directories(folder / "tree/below/");
  std::filesystem::create_directories(folder / "outside");
  write_file(folder / "tree/below/file", "");
  write_file(folder / "outside/kept", "");
  std::filesystem::create_directory_symlink(folder / "outside", folder / "tree/link");
  EXPECT_EQ(real_path(folder / "tree/link/kept"), real_path(folder.path()) + "/outside/kept");

  std::vector<std::tuple<std::string, bool, bool>> listed;
  for (const FolderEntry& entry : list_tree(folder / "tree"))
    listed.emplace_back(entry.path, entry.is_folder, entry.is_link);
  const decltype(listed) expected{{"below", true, false}, {"below/file", false, false}, {"link", true, true}};
  EXPECT_EQ(listed, expected);
  EXPECT_EQ(list_folder(folder / "tree").size(), 2U);

  remove_tree(folder / "tree");
  EXPECT_EQ(code_thrown_by([&] { list_folder(folder / "tree"); }), ErrorCode::file_not_found);
  EXPECT_EQ(list_folder(folder / "outside").size(), 1U);
}

}  // namespace
}  // namespace planish
