plait_add_library(codegen)

# The runtime becomes one object that needs only the C library, whatever flags
# the compiler itself is built with.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.c)
file(GLOB runtime_headers CONFIGURE_DEPENDS runtime/*.h)
set(runtime ${CMAKE_CURRENT_BINARY_DIR}/Runtime.o)
add_custom_command(
  OUTPUT ${runtime}
  COMMAND ${CMAKE_C_COMPILER} -std=c11 -O2 -Wall -Wextra -fPIC
          -fvisibility=hidden -fno-stack-protector -U_FORTIFY_SOURCE
          -r -nostdlib ${runtime_sources} -o ${runtime}
  DEPENDS ${runtime_sources} ${runtime_headers}
  VERBATIM)

function(plait_embed input)
  cmake_path(GET input FILENAME name)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.inc)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${CMAKE_COMMAND} -DINPUT=${input} -DOUTPUT=${output}
            -P ${CMAKE_CURRENT_SOURCE_DIR}/Embed.cmake
    DEPENDS ${input} Embed.cmake
    VERBATIM)
  target_sources(plait_codegen PRIVATE ${output})
endfunction()
plait_embed(${runtime})
plait_embed(${CMAKE_CURRENT_SOURCE_DIR}/runtime/Abi.h)

find_library(LLD_ELF lldELF HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_library(LLD_COMMON lldCommon HINTS ${LLVM_LIBRARY_DIRS} REQUIRED)
find_package(ZLIB REQUIRED)
find_library(ZSTD zstd REQUIRED)

target_sources(plait_codegen PRIVATE runtime/Cpu.c)
target_include_directories(plait_codegen PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(plait_codegen
  PUBLIC plait_ir
  PRIVATE ${LLD_ELF} ${LLD_COMMON} LLVM ZLIB::ZLIB ${ZSTD} ${CMAKE_DL_LIBS})
