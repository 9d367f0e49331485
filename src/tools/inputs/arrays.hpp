#pragma once

#include "formats/npy/npz.hpp"

namespace planish {

/// The arrays of a .npz, or that of a .npy with an empty name. Errors call the content `name`.
std::vector<StoredArray> arrays_in(std::string_view content, const std::string& name);

}  // namespace planish
