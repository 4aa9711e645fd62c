podreg_sources(sources . remote services read write balance policy sources state dialects format api)
podreg_add_library(registry ${sources})
target_include_directories(podreg_registry SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_registry
  PUBLIC podreg::watcher
  PRIVATE absl::btree absl::flat_hash_map absl::flat_hash_set
    absl::node_hash_map absl::random_random absl::str_format absl::strings absl::time)

if(PODREG_BUILD_GRPC)
  add_subdirectory(plugins/grpc)
endif()
if(PODREG_BUILD_BRPC)
  add_subdirectory(plugins/brpc)
endif()
if(PODREG_BUILD_WORKFLOW)
  add_subdirectory(plugins/workflow)
endif()
add_subdirectory(programs)
