podreg_add_library(watcher
  deployments.cc events.cc informer.cc notifier.cc services.cc
  delivery/engine.cc delivery/store_feed.cc delivery/subscription.cc
  cache/backoff.cc cache/health.cc cache/next_step.cc cache/pool.cc cache/reflector.cc
  cache/store.cc)
target_link_libraries(podreg_watcher
  PUBLIC podreg::client
  PRIVATE absl::flat_hash_map absl::flat_hash_set absl::random_random absl::strings)
