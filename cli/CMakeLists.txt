option(PLANISH_COMMAND "Build the planish command" ON)
if(NOT PLANISH_COMMAND)
  return()
endif()

planish_find_package(CLI11 libcli11-dev)

# All but main(), so that another front end can offer the same command.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
add_library(planish_command STATIC ${sources})
target_include_directories(planish_command PUBLIC .)
target_link_libraries(planish_command PRIVATE planish CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)

# Optimising these two libraries would double the time that they take to compile, and gain nothing.
set_source_files_properties(arguments.cpp json.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)
planish_compile_by_folder(planish_command)
target_precompile_headers(planish_command PRIVATE ${PLANISH_COMMON_HEADERS})

# In a wheel the command is part of the extension module.
if(SKBUILD)
  return()
endif()

add_executable(planish_cli main.cpp)
target_link_libraries(planish_cli PRIVATE planish_command)
set_target_properties(planish_cli PROPERTIES OUTPUT_NAME planish RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS planish_cli)
