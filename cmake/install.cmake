# What `cmake --install` and `cpack` give. The command and the provider install themselves.
include(CMakePackageConfigHelpers)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/planish)

install(DIRECTORY include/planish TYPE INCLUDE)
install(FILES LICENSE README.md TYPE DOC)
install(DIRECTORY docs TYPE DOC)

# Two sets, so that those who link the shared library need none of the packages that the static one does.
set_target_properties(planish_shared PROPERTIES EXPORT_NAME planish)
set_target_properties(planish PROPERTIES EXPORT_NAME static)
install(TARGETS planish_shared EXPORT planish-shared INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(EXPORT planish-shared NAMESPACE planish:: DESTINATION ${package_folder})
# Windows has no packages of what the static library needs.
if(NOT WIN32)
  install(TARGETS planish EXPORT planish-static INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
  install(EXPORT planish-static NAMESPACE planish:: DESTINATION ${package_folder})
endif()

# The CUDA module is built only by name, and is loaded by name. So it is taken if it is there, and whatever may load
# it looks in its folder.
file(RELATIVE_PATH libraries_from_command ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
install(FILES ${PROJECT_BINARY_DIR}/libplanish_cuda.so TYPE LIB OPTIONAL)
set_target_properties(planish_shared PROPERTIES INSTALL_RPATH $ORIGIN)
if(TARGET planish_cli)
  set_target_properties(planish_cli PROPERTIES INSTALL_RPATH $ORIGIN/${libraries_from_command})
endif()

configure_file(cmake/planish-config.cmake.in planish-config.cmake @ONLY)
write_basic_package_version_file(planish-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/planish-config.cmake ${PROJECT_BINARY_DIR}/planish-config-version.cmake
        DESTINATION ${package_folder})

# Paths are relative to the file, so that it holds under any prefix.
file(RELATIVE_PATH pc_include ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
set(pc_optional "$<$<BOOL:${PLANISH_ARCHIVES}>:-larchive> $<$<BOOL:${PLANISH_REGEX}>:-lre2>")
string(APPEND pc_optional " $<$<BOOL:${PLANISH_IMAGES}>:-ljpeg -lexif>")
file(GENERATE OUTPUT planish.pc CONTENT "libdir=\${pcfiledir}/..
includedir=\${libdir}/${pc_include}

Name: planish
Description: ${PROJECT_DESCRIPTION}
Version: ${PROJECT_VERSION}
Cflags: -I\${includedir}
Libs: -L\${libdir} -lplanish
Libs.private: -lfmt -lhwy -lxxhash -lutf8proc ${pc_optional} -lstdc++ -lm -ldl -pthread
")
install(FILES ${PROJECT_BINARY_DIR}/planish.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

if(WIN32)
  # The licences of the libraries that are linked in.
  install(DIRECTORY ${PLANISH_LICENSES} TYPE DOC OPTIONAL)
  set(CPACK_GENERATOR ZIP)
else()
  set(CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_CONTACT "The Planish maintainers")
set(CPACK_PACKAGE_DESCRIPTION "The planish command, the libraries, and the headers for C and C++.")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# With this, dpkg runs ldconfig.
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY >=)
include(CPack)
