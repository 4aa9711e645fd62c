podreg_add_library(registry
  backends.cc memory_cluster.cc pod_registry.cc
  read/explain.cc read/live_entry.cc read/liveness.cc read/node_change.cc read/node_index.cc
  read/reader.cc read/service_claims.cc read/view.cc read/view_table.cc
  write/announcer.cc write/check.cc write/draft.cc write/wishes.cc write/writer.cc
  write/writer_loop.cc
  balance/plan.cc balance/resolver.cc balance/roster.cc balance/selector.cc balance/target.cc
  sources/api_server_pods.cc sources/memory_pods.cc sources/own_pod.cc
  format/decode.cc format/dialect.cc format/encode.cc format/entry.cc format/fence.cc
  format/node.cc format/packed_metadata.cc format/traffic.cc
  api/follow.cc api/handles.cc api/registry.cc api/service.cc api/watcher_feed.cc)
target_include_directories(podreg_registry SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_registry
  PUBLIC podreg::watcher
  PRIVATE absl::btree absl::flat_hash_map absl::flat_hash_set
    absl::node_hash_map absl::random_random absl::strings)

if(PODREG_BUILD_GRPC)
  add_subdirectory(plugins/grpc)
endif()
if(PODREG_BUILD_BRPC)
  add_subdirectory(plugins/brpc)
endif()
add_subdirectory(programs)
