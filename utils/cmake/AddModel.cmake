# plait_add_model(NAME MODEL [SHARED] [CPU NAME...] [OPTIONS ARGUMENT...]
#                 [DEPENDS FILE...])
#
# Defines the target NAME. Whatever links it can include NAME.h, and call the
# functions that start with NAME.
function(plait_add_model name model)
  cmake_parse_arguments(PARSE_ARGV 2 arg "SHARED" "" "CPU;OPTIONS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "plait_add_model: unknown arguments: ${arg_UNPARSED_ARGUMENTS}")
  endif()
  if(arg_CPU)
    list(JOIN arg_CPU "," cpus)
    list(APPEND arg_OPTIONS --cpu ${cpus})
  endif()
  if(CMAKE_CROSSCOMPILING AND NOT --triple IN_LIST arg_OPTIONS)
    list(APPEND arg_OPTIONS --triple ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)
  endif()

  set(folder ${CMAKE_CURRENT_BINARY_DIR}/${name}.model)
  set(outputs ${folder}/${name}.o ${folder}/${name}.h)
  file(MAKE_DIRECTORY ${folder})
  get_filename_component(model ${model} ABSOLUTE)
  add_custom_command(
    OUTPUT ${outputs}
    COMMAND plait::plait compile ${model} -o ${folder}/${name}.o ${arg_OPTIONS}
    DEPENDS plait::plait ${model} ${arg_DEPENDS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling the model ${name}"
    VERBATIM)

  if(arg_SHARED)
    add_library(${name} SHARED ${outputs})
  else()
    add_library(${name} STATIC ${outputs})
  endif()
  # The target has no source from which CMake could tell its linker.
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  list(FILTER languages INCLUDE REGEX "^(C|CXX)$")
  list(GET languages 0 language)
  set_target_properties(${name} PROPERTIES LINKER_LANGUAGE ${language})
  find_package(Threads REQUIRED)
  target_include_directories(${name} INTERFACE $<BUILD_INTERFACE:${folder}>)
  target_link_libraries(${name} PRIVATE m Threads::Threads)
endfunction()
