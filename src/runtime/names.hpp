// Looking up what a user names, and saying what there is when that fails.
#pragma once

#include "planish/error.hpp"
#include "planish/network.hpp"

namespace planish {

/// `"a", "b", "c"`, cut short if there are very many; or `none`.
std::string quoted_list(const std::vector<std::string>& names);

/// The position of the one with this name. Otherwise throws `code`; `role` is "input" or "output".
size_t index_of(const std::vector<TensorInfo>& infos, std::string_view name, std::string_view role,
                ErrorCode code);

}  // namespace planish
