# What `cmake --install` gives other projects.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package ${CMAKE_INSTALL_LIBDIR}/cmake/plait)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/plait)

install(TARGETS plait plait-opt EXPORT plaitTools)
foreach(folder IN LISTS plait_folders)
  install(TARGETS plait_${folder} EXPORT plaitLibraries
          INCLUDES DESTINATION ${headers})
  install(DIRECTORY ${PROJECT_SOURCE_DIR}/${folder} DESTINATION ${headers}
          FILES_MATCHING PATTERN *.h
          REGEX "/utils/(benchmarks|cmake|python|tools)$" EXCLUDE)
endforeach()
install(EXPORT plaitTools NAMESPACE plait:: DESTINATION ${package})
install(EXPORT plaitLibraries NAMESPACE plait:: DESTINATION ${package})

configure_file(plaitConfig.cmake.in plaitConfig.cmake @ONLY)
write_basic_package_version_file(plaitConfigVersion.cmake
                                 COMPATIBILITY SameMinorVersion ARCH_INDEPENDENT)
install(FILES AddModel.cmake ${CMAKE_CURRENT_BINARY_DIR}/plaitConfig.cmake
              ${CMAKE_CURRENT_BINARY_DIR}/plaitConfigVersion.cmake
        DESTINATION ${package})
