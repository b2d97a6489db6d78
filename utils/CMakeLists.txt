find_package(CLI11 CONFIG REQUIRED)
find_package(ZLIB REQUIRED)

plait_add_library(utils EXCLUDE "/utils/(tools|python)/[^/]*$")
target_link_libraries(plait_utils
  PUBLIC plait_frontend plait_transforms plait_codegen
  PRIVATE ZLIB::ZLIB)

foreach(tool plait plait-opt)
  add_executable(${tool} tools/${tool}.cpp)
  target_link_libraries(${tool} PRIVATE plait_utils CLI11::CLI11)
  target_compile_definitions(${tool} PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
endforeach()
if(SKBUILD)
  install(TARGETS plait plait-opt DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  add_subdirectory(cmake)
endif()

if(PLAIT_PYTHON)
  add_subdirectory(python)
endif()
