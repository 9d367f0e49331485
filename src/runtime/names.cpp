#include "runtime/names.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace planish {
namespace {

constexpr size_t kMaxListed = 64;

}  // namespace

std::string quoted_list(const std::vector<std::string>& names) {
  std::string list = names.empty() ? "none" : "";
  for (size_t i = 0; i < std::min(names.size(), kMaxListed); ++i) {
    list += text("{}\"{}\"", i == 0 ? "" : ", ", names[i]);
  }
  return names.size() > kMaxListed ? text("{} and {} more", list, names.size() - kMaxListed) : list;
}

size_t index_of(const std::vector<TensorInfo>& infos, std::string_view name, std::string_view role,
                ErrorCode code) {
  const auto found = std::ranges::find(infos, name, &TensorInfo::name);
  if (found != infos.end()) return found - infos.begin();
  std::vector<std::string> names;
  for (const TensorInfo& info : infos) names.push_back(info.name);
  fail(code, "there is no {} \"{}\"; the model has {}", role, name, quoted_list(names));
}

}  // namespace planish
