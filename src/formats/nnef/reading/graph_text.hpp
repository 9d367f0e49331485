#pragma once

#include <string>
#include <string_view>

namespace planish::nnef {

/// The content of graph.nnef, however an editor saved it, as UTF-8 with no byte order mark and with a line
/// feed at the end of each line. Throws `limit_exceeded` for over 32 MiB.
std::string graph_text(std::string_view content);

}  // namespace planish::nnef
