// Samples for calibration, from a folder.
#include <algorithm>
#include <cctype>
#include <filesystem>

#include "base/fail.hpp"
#include "base/log.hpp"
#include "base/os/os.hpp"
#include "base/path.hpp"
#include "planish/quantize.hpp"
#include "tools/inputs/inputs.hpp"

namespace planish {
namespace {

// With some that cannot be decoded, since an error is better than calibrating on half of the images.
constexpr std::string_view kSampleSuffixes[] = {".npy", ".npz", ".jpg", ".jpeg", ".png",  ".bmp", ".pbm",
                                                ".pgm", ".ppm", ".pnm", ".tif",  ".tiff", ".webp"};

bool is_sample(const Path& file) {
  std::string suffix = file.extension().string();
  for (char& c : suffix) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return std::ranges::count(kSampleSuffixes, suffix) > 0;
}

std::vector<std::string> sample_files(const std::string& folder) {
  std::vector<std::string> files;
  size_t others = 0;
  acting_on_path("list", folder, [&] {
    for (fs::recursive_directory_iterator entry{os::listable(Path(folder))}, end; entry != end; ++entry) {
      if (entry->path().filename().string().starts_with('.')) {
        entry.disable_recursion_pending();
      } else if (entry->is_directory()) {
        os::listable(entry->path());
      } else {
        is_sample(entry->path()) ? files.push_back(entry->path().string()) : void(++others);
      }
    }
  });
  std::ranges::sort(files);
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
         fs::is_directory(Path(path), is_no_folder) ? sample_files(path) : std::vector{path}) {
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
