podreg_sources(sources . http decode config base)
podreg_add_library(client ${sources})
target_compile_definitions(podreg_client PRIVATE PODREG_VERSION="${PROJECT_VERSION}")
target_include_directories(podreg_client SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_client
  PUBLIC absl::status absl::statusor Threads::Threads
  PRIVATE CURL::libcurl ${PODREG_YAML_TARGET} ${CMAKE_DL_LIBS}
    absl::cord absl::random_random absl::strings absl::time)
