plait_add_library(ir)
target_include_directories(plait_ir SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_compile_features(plait_ir INTERFACE cxx_std_20)
target_link_libraries(plait_ir PUBLIC LLVM Threads::Threads)
