#include <unistd.h>

#include "os/os.hpp"

namespace planish::cli {

Console::Console() = default;
Console::~Console() = default;

std::vector<std::string> program_arguments(int argc, char** argv) {
  return {argv + 1, argv + argc};
}

std::string storable_stem(std::string stem) {
  return stem;
}

std::string file_identity(std::string name) {
  return name;
}

bool can_draw_progress() {
  return isatty(STDERR_FILENO) != 0;
}

}  // namespace planish::cli
