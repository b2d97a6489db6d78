find_package(GTest CONFIG REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)
find_package(ZLIB REQUIRED)

file(GLOB sources CONFIGURE_DEPENDS unit/*Test.cpp)
if(sources)
  add_executable(plait-unit ${sources})
  target_link_libraries(plait-unit PRIVATE plait_utils GTest::gtest_main)
endif()
set_source_files_properties(unit/OperatorsPageTest.cpp PROPERTIES
  COMPILE_DEFINITIONS PLAIT_DOCS="${PROJECT_SOURCE_DIR}/docs")

# The fuzzers need no code generator, so they take their two readers from the
# driver library as sources.
include(CheckLinkerFlag)
check_linker_flag(CXX -fsanitize=fuzzer-no-link PLAIT_HAS_FUZZER)
if(PLAIT_HAS_FUZZER)
  add_executable(plait-fuzz fuzz/Fuzz.cpp ../utils/driver/Npy.cpp
                            ../utils/driver/Zip.cpp)
  target_include_directories(plait-fuzz PRIVATE ${PROJECT_BINARY_DIR}/include/utils)
  target_link_libraries(plait-fuzz PRIVATE plait_frontend plait_transforms ZLIB::ZLIB)
  target_link_options(plait-fuzz PRIVATE -fsanitize=fuzzer)
  set_source_files_properties(fuzz/Fuzz.cpp PROPERTIES
                              COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
endif()

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)
