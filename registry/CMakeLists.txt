podreg_add_library(registry
  decode.cc entry.cc handles.cc liveness.cc node.cc node_index.cc packed_metadata.cc
  pod_registry.cc result_feed.cc result_queue.cc roster.cc selector.cc view.cc view_table.cc
  announcer.cc backends.cc dialect.cc encode.cc follow.cc kubernetes.cc memory.cc pod_edit.cc
  registry.cc service.cc target.cc writer.cc)
target_include_directories(podreg_registry SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_registry
  PUBLIC podreg::watcher
  PRIVATE absl::btree absl::flat_hash_map absl::node_hash_map absl::random_random absl::strings)

if(PODREG_BUILD_CLI OR PODREG_BUILD_TESTS OR PODREG_BUILD_FUZZERS)
  add_library(podreg_cli_text STATIC cli/service_file.cc cli/table.cc)
  podreg_configure(podreg_cli_text)
  target_link_libraries(podreg_cli_text PUBLIC podreg::registry absl::strings)
endif()
if(PODREG_BUILD_CLI OR PODREG_BUILD_DAEMON)
  find_package(CLI11 REQUIRED)
  add_library(podreg_program STATIC program/shell.cc)
  podreg_configure(podreg_program)
  target_link_libraries(podreg_program PUBLIC podreg::registry absl::strings absl::time)
endif()
if(PODREG_BUILD_CLI)
  add_subdirectory(cli)
endif()
if(PODREG_BUILD_GRPC)
  add_subdirectory(plugins/grpc)
endif()
if(PODREG_BUILD_BRPC)
  add_subdirectory(plugins/brpc)
endif()
if(PODREG_BUILD_DAEMON)
  add_subdirectory(daemon)
endif()
