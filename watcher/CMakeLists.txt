podreg_add_library(watcher
  backoff.cc delivery.cc deployments.cc events.cc informer.cc notifier.cc pool.cc reflector.cc
  services.cc store.cc subscription.cc worker.cc)
target_link_libraries(podreg_watcher
  PUBLIC podreg::client
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::random_random absl::strings)
