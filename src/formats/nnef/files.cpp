#include "formats/nnef/files.hpp"

#include <algorithm>
#include <filesystem>

#include "base/fail.hpp"
#include "base/os/os.hpp"
#include "base/path.hpp"
#include "base/save.hpp"

namespace planish::nnef {
namespace {

std::string member_name(std::string_view path) {
  return Path(path).lexically_normal().relative_path().generic_string();
}

bool is_part_of_model(const Path& path) {
  return path.extension() == ".dat" || path.filename() == Path(kGraphFile) ||
         path.filename() == "graph.quant";
}

void check_replaceable(const std::string& folder, bool overwrite) {
  if (fs::is_directory(Path(folder)) && fs::is_empty(os::listable(Path(folder)))) return;
  if (!overwrite) fail(ErrorCode::file_exists, "{} already exists", folder);
  const auto is_ours = [](const fs::directory_entry& entry) {
    if (entry.is_directory()) os::listable(entry.path());
    return entry.is_directory() || is_part_of_model(entry.path());
  };
  if (!is_model_folder(folder) ||
      !std::ranges::all_of(fs::recursive_directory_iterator(Path(folder)), is_ours)) {
    fail(ErrorCode::file_exists, "{} holds something other than an NNEF model, and so is not replaced",
         folder);
  }
}

}  // namespace

Members unpack(std::string_view name, std::string_view archive) {
  Members all;
  for_each_member(archive, name, [&](const std::string& member, std::string_view content) {
    if (is_part_of_model(member)) all[member_name(member)] = Bytes::copy(content);
  });
  // An archive is often made of the folder itself.
  const auto graph =
      all.contains(kGraphFile)
          ? all.find(kGraphFile)
          : std::ranges::find_if(all, [](const auto& file) { return file.first.ends_with("/graph.nnef"); });
  if (graph == all.end())
    fail(ErrorCode::unknown_format, "{} is an archive with no graph.nnef; unpack it", name);
  const std::string root = graph->first.substr(0, graph->first.rfind(kGraphFile));
  Members files;
  for (const auto& [path, content] : all) {
    if (path.starts_with(root)) files[path.substr(root.size())] = content;
  }
  return files;
}

bool is_model_folder(const std::string& path) {
  std::error_code ignored;
  return fs::exists(Path(path) / kGraphFile, ignored);
}

Members read_folder(const std::string& path) {
  Members files;
  acting_on_path("list", path, [&] {
    for (const fs::directory_entry& entry : fs::recursive_directory_iterator(os::listable(Path(path)))) {
      if (entry.is_directory()) os::listable(entry.path());
      const std::string file = entry.path().string();
      if (entry.is_directory() || !is_part_of_model(file)) continue;
      if (entry.is_symlink()) fail(ErrorCode::external_data, "{} is a link; put the file itself there", file);
      files[entry.path().lexically_relative(Path(path)).generic_string()] = File(file).read();
    }
  });
  return files;
}

void write_folder(const std::string& path, const Members& files, bool overwrite) try {
  const std::string existing = os::real_path(path).string();
  if (!existing.empty()) check_replaceable(existing, overwrite);
  std::vector<NamedContent> contents;
  for (const auto& [name, content] : files) contents.push_back({name, Rope(content)});
  replace_folder(existing.empty() ? path.substr(0, path.find_last_not_of('/') + 1) : existing, contents);
} catch (const fs::filesystem_error& error) {
  fail(ErrorCode::io_error, "cannot write {}: {}", path, error.code().message());
}

std::string file_of(std::string_view label) {
  return member_name(text("{}.dat", label));
}

}  // namespace planish::nnef
