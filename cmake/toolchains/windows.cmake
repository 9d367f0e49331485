# Builds for 64-bit Windows on Linux, against MinGW-w64's headers and libraries. The compiler is Clang, because
# MinGW's GCC does not align the stack for the AVX vectors that it spills.
set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR AMD64)
set(triple x86_64-w64-mingw32)

# Debian has two MinGW runtimes, and only this one has std::thread.
execute_process(COMMAND ${triple}-g++-posix -print-libgcc-file-name OUTPUT_VARIABLE runtime COMMAND_ERROR_IS_FATAL ANY)
cmake_path(GET runtime PARENT_PATH runtime)

set(CMAKE_C_COMPILER clang-19)
set(CMAKE_CXX_COMPILER clang++-19)
set(CMAKE_RC_COMPILER ${triple}-windres)
set(CMAKE_C_COMPILER_TARGET ${triple})
set(CMAKE_CXX_COMPILER_TARGET ${triple})
# That runtime keeps its thread-local variables in GCC's way, which Clang must follow.
set(CMAKE_CXX_FLAGS_INIT "-femulated-tls -nostdinc++")
foreach(folder "" /${triple} /backward)
  string(APPEND CMAKE_CXX_FLAGS_INIT " -isystem ${runtime}/include/c++${folder}")
endforeach()
# The runtime is linked in, so that a program ships no DLL but Planish's.
foreach(kind EXE SHARED MODULE)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-fuse-ld=lld -static -pthread -L${runtime}")
endforeach()

# scripts/setup.sh puts the other libraries here.
cmake_path(SET libraries NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../.venv/windows)
set(PLANISH_LICENSES ${libraries}/licenses)
set(CMAKE_FIND_ROOT_PATH ${libraries} /usr/${triple})
set(CMAKE_SYSTEM_PREFIX_PATH /usr /)
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
foreach(kind LIBRARY INCLUDE PACKAGE)
  set(CMAKE_FIND_ROOT_PATH_MODE_${kind} ONLY)
endforeach()
set(ZLIB_USE_STATIC_LIBS ON)

set(CMAKE_CROSSCOMPILING_EMULATOR wine)
