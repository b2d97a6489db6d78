cmake_minimum_required(VERSION 3.26)
project(plait VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

option(PLAIT_PYTHON "Build the Python package" ON)
option(PLAIT_TESTS "Build the tests" ON)

# utils/setup builds ONNX into the user's cache.
set(user_cache "$ENV{XDG_CACHE_HOME}")
if(NOT user_cache)
  set(user_cache "$ENV{HOME}/.cache")
endif()
list(APPEND CMAKE_SYSTEM_PREFIX_PATH ${user_cache}/plait)

find_package(LLVM 22.1 CONFIG REQUIRED PATHS /usr/lib/llvm-22)
find_package(Threads REQUIRED)
if(PLAIT_PYTHON)
  find_package(Python 3.11 REQUIRED
               COMPONENTS Interpreter Development.Module NumPy)
endif()

# Defines the library of the current top-level folder from the sources below
# it. The folder's headers are reachable only through a link in an include
# directory of its own, so a library cannot include one that it does not link.
function(plait_add_library folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "EXCLUDE" "")
  if(arg_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX "${arg_EXCLUDE}")
  endif()
  add_library(plait_${folder} STATIC ${sources})
  set(include ${PROJECT_BINARY_DIR}/include/${folder})
  file(MAKE_DIRECTORY ${include})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include}/${folder} SYMBOLIC)
  target_include_directories(plait_${folder}
    PUBLIC $<BUILD_INTERFACE:${include}>)
  set_target_properties(plait_${folder} PROPERTIES EXPORT_NAME ${folder})
endfunction()

set(plait_folders ir frontend transforms codegen utils)
foreach(folder IN LISTS plait_folders)
  add_subdirectory(${folder})
endforeach()
if(PLAIT_TESTS)
  add_subdirectory(test)
endif()
