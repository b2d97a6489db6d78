find_package(Protobuf REQUIRED)
find_package(ONNX 1.22 CONFIG REQUIRED)

plait_add_library(frontend)
target_link_libraries(plait_frontend
  PUBLIC plait_ir
  PRIVATE ONNX::onnx ONNX::onnx_proto)
