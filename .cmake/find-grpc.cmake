# Also installed, for podregConfig.cmake. Debian's protobuf has no package file; newer ones need theirs.
find_package(Protobuf CONFIG QUIET)
if(NOT Protobuf_FOUND)
  find_package(Protobuf MODULE QUIET)
endif()
if(Protobuf_FOUND)
  find_package(gRPC CONFIG QUIET)
endif()
