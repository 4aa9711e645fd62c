# A program for development, built into bin/ and never installed.
function(podreg_add_tool target)
  add_executable(${target} ${ARGN})
  podreg_configure(${target})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
endfunction()

add_library(podreg_support STATIC
  support/control_plane.cc support/http.cc support/observers.cc support/process.cc
  support/sandbox.cc support/sockets.cc support/space.cc)
podreg_configure(podreg_support)
target_compile_definitions(podreg_support PRIVATE
  PODREG_SOURCE_DIR="${PROJECT_SOURCE_DIR}" PODREG_BINARY_DIR="${PROJECT_BINARY_DIR}")
# Tests and tools spend their time compiling and waiting, so they are not optimized.
target_compile_options(podreg_support PUBLIC -O0)
target_link_libraries(podreg_support PUBLIC podreg::registry absl::strings PRIVATE CURL::libcurl)

if(PODREG_BUILD_EXAMPLES)
  podreg_add_tool(local_cluster tools/local_cluster.cc)
  podreg_add_tool(soak tools/soak.cc)
  set(tools local_cluster soak)
  if(PODREG_BUILD_GRPC AND PODREG_BUILD_CLI)
    podreg_add_tool(demo tools/demo.cc)
    target_link_libraries(demo PRIVATE absl::str_format)
    add_dependencies(demo podreg greeter_client greeter_server)
    list(APPEND tools demo)
  endif()
  foreach(tool IN LISTS tools)
    target_link_libraries(${tool} PRIVATE podreg_support)
  endforeach()
endif()

if(PODREG_BUILD_BENCHMARKS)
  find_package(benchmark REQUIRED)
  podreg_add_tool(bench_floor bench/floor.cc)
  target_include_directories(bench_floor SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
  target_link_libraries(bench_floor PRIVATE CURL::libcurl)
  podreg_add_tool(bench_podreg bench/subscriber.cc)
  target_link_libraries(bench_podreg PRIVATE podreg::registry)
  podreg_add_tool(watch_bench bench/watch_bench.cc)
  target_link_libraries(watch_bench PRIVATE podreg_support)
  podreg_add_tool(lookup_bench bench/lookup_bench.cc)
  target_link_libraries(lookup_bench PRIVATE podreg::registry absl::flat_hash_map benchmark::benchmark)
endif()

if(PODREG_BUILD_FUZZERS OR PODREG_BUILD_TESTS)
  # Any compiler can check these; only clang can link them.
  add_library(fuzz_targets OBJECT fuzz/decoders.cc)
  podreg_configure(fuzz_targets)
  target_compile_options(fuzz_targets PRIVATE -O0)
  target_link_libraries(fuzz_targets PUBLIC podreg_cli_text)
endif()

if(PODREG_BUILD_FUZZERS)
  podreg_add_tool(fuzz)
  target_link_libraries(fuzz PRIVATE fuzz_targets -fsanitize=fuzzer)
  target_compile_options(podreg_cli_text PRIVATE -fsanitize=fuzzer-no-link)
  foreach(name IN ITEMS annotation json kubeconfig protobuf replies service_file target traffic)
    # New inputs go to the first directory, so the corpus in the repository stays as it is.
    file(MAKE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/corpus/${name})
    add_test(NAME fuzz_${name} COMMAND fuzz -seed=1 -max_total_time=8 -max_len=2048 -timeout=30
      corpus/${name} ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/corpus/${name})
    set_tests_properties(fuzz_${name} PROPERTIES ENVIRONMENT PODREG_FUZZ=${name})
  endforeach()
endif()

if(NOT PODREG_BUILD_TESTS)
  return()
endif()

find_package(Catch2 REQUIRED)
find_package(rapidcheck REQUIRED)

add_library(podreg_test_main STATIC support/test_main.cc)
podreg_configure(podreg_test_main)
target_link_libraries(podreg_test_main PUBLIC podreg_support podreg_cli_text Catch2::Catch2)

# One CTest test for the cases that match `filter`. Those in one test share a control plane.
function(podreg_add_test name target filter)
  add_test(NAME ${name} COMMAND ${target} --warn NoAssertions ${filter})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 FAIL_REGULAR_EXPRESSION "No tests ran")
endfunction()

podreg_add_tool(unit_tests
  unit/client/config_test.cc unit/client/decode_test.cc
  unit/watcher/cache_test.cc unit/watcher/delivery_test.cc unit/watcher/notifier_test.cc
  unit/registry/api_test.cc unit/registry/balance_test.cc unit/registry/format_test.cc
  unit/registry/memory_test.cc unit/registry/read_model_test.cc unit/registry/read_test.cc
  unit/registry/plan_test.cc unit/registry/selector_plan_test.cc unit/registry/target_test.cc
  unit/registry/write_test.cc unit/programs/cli_text_test.cc)
target_link_libraries(unit_tests PRIVATE podreg_test_main rapidcheck)
target_include_directories(unit_tests SYSTEM PRIVATE ${PODREG_PROTOZERO_INCLUDE_DIR})
target_precompile_headers(unit_tests PRIVATE support/testing.h)
podreg_add_test(unit unit_tests "~[model]~[slow]~[http]")
podreg_add_test(model unit_tests "[model]")
podreg_add_test(limits unit_tests "[slow]")
if(PODREG_BUILD_DAEMON)
  target_sources(unit_tests PRIVATE unit/programs/http_test.cc)
  target_link_libraries(unit_tests PRIVATE podreg_http)
  podreg_add_test(http unit_tests "[http]")
endif()

if(PODREG_BUILD_CLI)
  podreg_add_tool(cluster_tests
    cluster/client/connect_test.cc cluster/watcher/fault_test.cc cluster/watcher/watchers_test.cc
    cluster/registry/compat_test.cc cluster/registry/registry_test.cc
    cluster/registry/traffic_test.cc
    cluster/registry/write_test.cc cluster/programs/cli_test.cc cluster/programs/run_test.cc
    cluster/programs/traffic_commands_test.cc)
  target_link_libraries(cluster_tests PRIVATE podreg_test_main)
  target_precompile_headers(cluster_tests PRIVATE support/testing.h)
  foreach(program IN ITEMS echo_0_1 release_0_1)
    podreg_add_tool(${program} compat/${program}.cc)
    target_compile_options(${program} PRIVATE -O0)
    target_link_libraries(${program} PRIVATE podreg::registry)
  endforeach()
  podreg_add_tool(exits tools/exits.cc)
  target_compile_options(exits PRIVATE -O0)
  target_link_libraries(exits PRIVATE podreg::registry)
  add_dependencies(cluster_tests podreg exits echo_0_1 release_0_1)
  podreg_add_test(registry cluster_tests "[contract],[registry],[cli]")
  foreach(group IN ITEMS compaction connect faults watchers write)
    podreg_add_test(${group} cluster_tests "[${group}]")
  endforeach()
  set_tests_properties(compaction PROPERTIES ENVIRONMENT PODREG_TEST_NO_WATCH_CACHE=1)
endif()

if(PODREG_BUILD_CLI AND PODREG_BUILD_DAEMON AND PODREG_BUILD_EXAMPLES)
  podreg_add_tool(framework_tests
    cluster/plugins/grpc_test.cc cluster/programs/daemon_test.cc cluster/programs/interop_test.cc
    cluster/programs/daemon_filters_test.cc
    cluster/plugins/steering_test.cc cluster/dev_test.cc cluster/manual_test.cc)
  target_link_libraries(framework_tests PRIVATE podreg_test_main podreg::grpc)
  target_include_directories(framework_tests SYSTEM PRIVATE ${PROJECT_BINARY_DIR}/registry/plugins/grpc)
  target_precompile_headers(framework_tests PRIVATE support/testing.h)
  add_dependencies(framework_tests podregd podreg demo quickstart selector extend watchers)
  foreach(group IN ITEMS daemon demo grpc interop manual steering)
    podreg_add_test(${group} framework_tests "[${group}]")
  endforeach()
  set_tests_properties(interop PROPERTIES LABELS interop)

  podreg_add_tool(node_tests node/node_test.cc)
  target_link_libraries(node_tests PRIVATE podreg_test_main)
  add_dependencies(node_tests podreg podregd greeter_client greeter_server)
  podreg_add_test(node node_tests "*")
  set_tests_properties(node PROPERTIES LABELS node)
endif()

if(PODREG_BUILD_BRPC AND PODREG_BUILD_EXAMPLES)
  podreg_add_tool(brpc_tests cluster/plugins/brpc_test.cc)
  target_link_libraries(brpc_tests PRIVATE podreg_test_main podreg::brpc)
  add_dependencies(brpc_tests brpc_client)
  podreg_add_test(brpc brpc_tests "*")
endif()
