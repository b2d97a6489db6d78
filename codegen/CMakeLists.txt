plait_add_library(codegen)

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

# The runtime becomes one object that needs only the C library, whatever flags
# the compiler itself is built with. The further arguments are a C compiler.
file(GLOB runtime_sources CONFIGURE_DEPENDS runtime/*.c)
file(GLOB runtime_headers CONFIGURE_DEPENDS runtime/*.h)
function(plait_embed_runtime name)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${name})
  add_custom_command(
    OUTPUT ${object}
    COMMAND ${ARGN} -std=c11 -O2 -Wall -Wextra -fPIC -fvisibility=hidden
            -fno-stack-protector -U_FORTIFY_SOURCE -r -nostdlib
            ${runtime_sources} -o ${object}
    DEPENDS ${runtime_sources} ${runtime_headers}
    VERBATIM)
  plait_embed(${object})
endfunction()
plait_embed_runtime(RuntimeX86.o ${CMAKE_C_COMPILER})

find_program(PLAIT_CLANG clang HINTS ${LLVM_TOOLS_BINARY_DIR})
find_path(PLAIT_AARCH64_HEADERS gnu/stubs-lp64.h
          PATHS /usr/aarch64-linux-gnu/include NO_DEFAULT_PATH)
if(PLAIT_CLANG AND PLAIT_AARCH64_HEADERS)
  plait_embed_runtime(RuntimeAArch64.o ${PLAIT_CLANG} --target=aarch64-linux-gnu
                      -nostdlibinc -isystem ${PLAIT_AARCH64_HEADERS}
                      -mno-outline-atomics -fuse-ld=lld)
  set_source_files_properties(Target.cpp PROPERTIES
                              COMPILE_DEFINITIONS PLAIT_HAS_AARCH64)
else()
  message(STATUS "No AArch64 target: it needs Clang and PLAIT_AARCH64_HEADERS")
endif()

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
