execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
                OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(_native NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${bindings})
target_link_libraries(_native PRIVATE plait_utils Python::NumPy)
target_compile_definitions(_native PRIVATE PLAIT_VERSION="${PROJECT_VERSION}")
# Users import onnx and onnxruntime too, each with an ONNX of its own.
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)

# The build folder holds a package that can be imported as it is.
set(package ${PROJECT_BINARY_DIR}/python/plait)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS plait/*.py plait/*.pyi plait/py.typed)
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  configure_file(${source} ${package}/${name} COPYONLY)
endforeach()

set(site lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages)
if(SKBUILD)
  set(site .)
endif()
install(TARGETS _native DESTINATION ${site}/plait)
install(FILES ${sources} DESTINATION ${site}/plait)
