podreg_add_library(client
  client.cc decoder.cc json.cc json_decoder.cc json_framer.cc object.cc protobuf_decoder.cc
  transport.cc
  RARELY_RUN
  clock.cc config.cc credentials.cc discovery.cc document.cc exec_plugin.cc file.cc kubeconfig.cc
  log.cc process.cc route.cc scope.cc server_error.cc status.cc strings.cc)
target_compile_definitions(podreg_client PRIVATE PODREG_VERSION="${PROJECT_VERSION}")
target_include_directories(podreg_client SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_client
  PUBLIC absl::status absl::statusor Threads::Threads
  PRIVATE CURL::libcurl ${PODREG_YAML_TARGET} absl::cord absl::random_random absl::strings absl::time)
