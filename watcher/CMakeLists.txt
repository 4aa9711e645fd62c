podreg_add_library(watcher
  delivery.cc reflector.cc store.cc
  backoff.cc deployments.cc events.cc health.cc informer.cc notifier.cc pool.cc services.cc
  subscription.cc)
target_link_libraries(podreg_watcher
  PUBLIC podreg::client
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::random_random absl::strings)
