podreg_add_library(client
  client.cc discovery.cc object.cc scope.cc
  http/route.cc http/transport.cc
  decode/decoder.cc decode/json_decoder.cc decode/json_framer.cc decode/protobuf_decoder.cc
  decode/server_error.cc
  config/config.cc config/credentials.cc config/exec_plugin.cc config/kubeconfig.cc
  base/clock.cc base/document.cc base/file.cc base/guarded.cc base/host_port.cc base/json.cc
  base/log.cc base/process.cc base/status.cc base/strings.cc base/worker.cc)
target_compile_definitions(podreg_client PRIVATE PODREG_VERSION="${PROJECT_VERSION}")
target_include_directories(podreg_client SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_link_libraries(podreg_client
  PUBLIC absl::status absl::statusor Threads::Threads
  PRIVATE CURL::libcurl ${PODREG_YAML_TARGET} ${CMAKE_DL_LIBS}
    absl::cord absl::random_random absl::strings absl::time)
