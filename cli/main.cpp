#include "os/os.hpp"
#include "program.hpp"

int main(int argc, char** argv) {
  const planish::cli::Console console;
  return planish::cli::run_program(planish::cli::program_arguments(argc, argv));
}
