option(PLANISH_EXAMPLES "Build the examples" ${PLANISH_TESTS})
if(NOT PLANISH_EXAMPLES)
  return()
endif()

add_library(example_plugin MODULE plugin/example_plugin.c)
target_include_directories(example_plugin PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(example_plugin PRIVATE m)

add_executable(crowd agents/crowd.cpp)
target_link_libraries(crowd PRIVATE planish::planish)

add_executable(classify c/classify.c)
target_link_libraries(classify PRIVATE planish_shared)
set_target_properties(classify PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_compile_options(classify PRIVATE -pedantic)
