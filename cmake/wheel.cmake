# Puts the shared libraries that the extension module needs into planish/libs.
if(NOT CMAKE_SYSTEM_NAME STREQUAL Linux)
  return()
endif()

# Unlike a RUNPATH, an RPATH also finds the libraries that those libraries need.
set_target_properties(planish_python PROPERTIES INSTALL_RPATH $ORIGIN/libs)
target_link_options(planish_python PRIVATE LINKER:--disable-new-dtags)

# Every Linux has those that are left out. A wheel holds no links, so each of the others is copied under the one
# name by which it is needed.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES MODULES "$<TARGET_FILE:planish_python>" RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+|z)\\.so")
  file(MAKE_DIRECTORY "${CMAKE_INSTALL_PREFIX}/planish/libs")
  foreach(library IN LISTS libraries)
    cmake_path(GET library FILENAME name)
    file(COPY_FILE "${library}" "${CMAKE_INSTALL_PREFIX}/planish/libs/${name}")
  endforeach()
]])
