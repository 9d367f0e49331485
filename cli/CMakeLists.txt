option(PLANISH_COMMAND "Build the planish command" ON)
if(NOT PLANISH_COMMAND)
  return()
endif()

planish_find_package(CLI11 libcli11-dev)

# All but main(), so that another front end can offer the same command.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.cpp)
planish_keep_own_system(sources)
add_library(planish_command STATIC ${sources})
target_include_directories(planish_command PUBLIC .)
target_link_libraries(planish_command PRIVATE planish CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json
                                              ${UTF8PROC_LIBRARY})
target_include_directories(planish_command SYSTEM PRIVATE ${UTF8PROC_INCLUDE})

if(PLANISH_SERVER)
  target_link_libraries(planish_command PRIVATE planish_server)
  target_compile_definitions(planish_command PRIVATE PLANISH_SERVER)
endif()

# The command only parses and prints. Optimising CLI11 and the JSON library would double the time to compile it.
target_compile_options(planish_command PRIVATE -O0)
set_source_files_properties(arguments.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON)
set_source_files_properties(annotation.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON
                                                      COMPILE_OPTIONS -O1)
if(PLANISH_IMAGES)
  target_include_directories(planish_command SYSTEM PRIVATE ${STB_INCLUDE})
  set_property(SOURCE annotation.cpp APPEND PROPERTY COMPILE_DEFINITIONS PLANISH_IMAGES)
endif()
planish_compile_by_folder(planish_command)
target_precompile_headers(planish_command PRIVATE ${PLANISH_COMMON_HEADERS} <nlohmann/json.hpp>)

# In a wheel the command is part of the extension module.
if(SKBUILD)
  return()
endif()

add_executable(planish_cli main.cpp $<$<PLATFORM_ID:Windows>:os/planish.rc>)
target_link_libraries(planish_cli PRIVATE planish_command)
set_target_properties(planish_cli PROPERTIES OUTPUT_NAME planish RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
install(TARGETS planish_cli)
