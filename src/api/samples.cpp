// Samples for calibration, from a folder.
#include <algorithm>
#include <cctype>
#include <filesystem>

#include "api/inputs.hpp"
#include "base/fail.hpp"
#include "base/folders.hpp"
#include "base/log.hpp"
#include "planish/quantize.hpp"

namespace planish {
namespace {

namespace fs = std::filesystem;

// With some that cannot be decoded, since an error is better than calibrating on half of the images.
constexpr std::string_view kSampleSuffixes[] = {".npy", ".npz", ".jpg", ".jpeg", ".png",  ".bmp", ".pbm",
                                                ".pgm", ".ppm", ".pnm", ".tif",  ".tiff", ".webp"};

bool is_sample(const fs::path& file) {
  std::string suffix = file.extension().string();
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::count(kSampleSuffixes, suffix) > 0;
}

bool is_visible(const std::string& path) {
  return !fs::path(path).filename().string().starts_with('.');
}

std::vector<std::string> sample_files(const std::string& folder) {
  std::vector<std::string> files;
  size_t others = 0;
  for (const FolderEntry& entry : list_folder(folder, is_visible)) {
    if (entry.is_folder || !is_visible(entry.path)) continue;
    if (is_sample(entry.path)) {
      files.push_back(join_path(folder, entry.path));
    } else {
      ++others;
    }
  }
  if (files.empty())
    fail(ErrorCode::invalid_input, "the folder {} holds no .npy, .npz or image files", folder);
  if (others > 0)
    log_message(Severity::info, "files in {} that are neither arrays nor images: {}", folder, others);
  return files;
}

}  // namespace

std::vector<Sample> find_samples(const Network& network, const std::string& path,
                                 const ImageOptions& images) {
  return checking_memory([&] {
    std::error_code is_no_folder;
    std::vector<Sample> samples;
    for (const std::string& file :
         fs::is_directory(path, is_no_folder) ? sample_files(path) : std::vector{path}) {
      // Each is read several times, and a notice for each would bury the report.
      samples.push_back({file, [=] {
                           return read_files(network.inputs(), network.overridable_inputs(), {{file}}, images,
                                             Severity::debug);
                         }});
    }
    return samples;
  });
}

}  // namespace planish
