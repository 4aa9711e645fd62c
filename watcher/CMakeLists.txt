podreg_sources(sources . delivery cache)
podreg_add_library(watcher ${sources})
target_link_libraries(podreg_watcher
  PUBLIC podreg::client
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::inlined_vector absl::random_random absl::strings)
