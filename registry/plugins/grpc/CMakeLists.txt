podreg_add_library(grpc
  ads_session.cc catalog.cc gate.cc listener.cc resolver.cc resources.cc serving.cc xds_server.cc)
podreg_add_proto(podreg_grpc podreg_xds.proto)
target_link_libraries(podreg_grpc
  PUBLIC podreg::registry gRPC::grpc++ protobuf::libprotobuf
  PRIVATE absl::random_random absl::strings)
