# Also installed, for podregConfig.cmake. brpc has no package file, so this makes its target.
find_path(PODREG_BRPC_INCLUDE_DIR brpc/naming_service.h)
find_library(PODREG_BRPC_LIBRARY brpc)
find_library(PODREG_GFLAGS_LIBRARY gflags)
find_library(PODREG_LEVELDB_LIBRARY leveldb)
find_package(OpenSSL QUIET)
find_package(Protobuf QUIET)
find_package(ZLIB QUIET)
if(PODREG_BRPC_LIBRARY AND PODREG_GFLAGS_LIBRARY AND PODREG_LEVELDB_LIBRARY AND OpenSSL_FOUND
    AND Protobuf_FOUND AND ZLIB_FOUND AND NOT TARGET brpc::brpc)
  add_library(brpc::brpc UNKNOWN IMPORTED)
  set_target_properties(brpc::brpc PROPERTIES
    IMPORTED_LOCATION ${PODREG_BRPC_LIBRARY}
    INTERFACE_INCLUDE_DIRECTORIES ${PODREG_BRPC_INCLUDE_DIR})
  target_link_libraries(brpc::brpc INTERFACE protobuf::libprotobuf OpenSSL::SSL ZLIB::ZLIB
    ${PODREG_GFLAGS_LIBRARY} ${PODREG_LEVELDB_LIBRARY} ${CMAKE_DL_LIBS})
endif()
