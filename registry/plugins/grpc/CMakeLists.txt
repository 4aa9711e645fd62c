podreg_sources(sources . reports)
podreg_add_library(grpc ${sources})
podreg_add_proto(podreg_grpc podreg_xds.proto)
target_include_directories(podreg_grpc SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_grpc
  PUBLIC podreg::registry gRPC::grpc++ protobuf::libprotobuf
  PRIVATE absl::random_random absl::str_format absl::strings)
