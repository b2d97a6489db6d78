find_package(GTest CONFIG REQUIRED)
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

configure_file(lit.site.cfg.py.in lit.site.cfg.py @ONLY)

file(GLOB sources CONFIGURE_DEPENDS unit/*Test.cpp)
if(sources)
  add_executable(plait-unit ${sources})
  target_link_libraries(plait-unit PRIVATE plait_utils GTest::gtest_main)
endif()
set_source_files_properties(unit/OperatorsPageTest.cpp PROPERTIES
  COMPILE_DEFINITIONS PLAIT_DOCS="${PROJECT_SOURCE_DIR}/docs")
