find_package(PkgConfig REQUIRED)
pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET GLOBAL re2)

plait_add_library(transforms)
target_link_libraries(plait_transforms PUBLIC plait_ir PRIVATE PkgConfig::RE2)
