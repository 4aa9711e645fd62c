podreg_sources(sources .)
podreg_add_library(workflow ${sources})
target_link_libraries(podreg_workflow
  PUBLIC podreg::registry workflow::workflow
  PRIVATE absl::flat_hash_map absl::strings)
