#include "registry/programs/common/filtered.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <deque>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "client/base/mutex.h"
#include "client/base/status.h"

namespace podreg::program {
namespace {

using internal::Cat;
using internal::MutexLock;
using internal::Quote;

std::string Describe(const Filter& filter) {
  Metadata pairs = filter.metadata;
  if (!filter.version.empty()) pairs["version"] = filter.version;
  if (!filter.namespace_name.empty()) pairs["namespace"] = filter.namespace_name;
  return internal::Printable(absl::StrJoin(pairs, ",", absl::PairFormatter("=")));
}

// With a filter on metadata, `all` must replay, because an update does not say whether its node
// matched before. Unlike other sources, this one lets a second reader wait for the first, past its
// own deadline.
class MatchingSource final : public Watcher::Source {
 public:
  MatchingSource(Watcher all, Filter filter) : all_(std::move(all)), filter_(std::move(filter)) {}

  absl::StatusOr<Result> Next(Deadline deadline) override {
    const MutexLock lock(mutex_);
    if (stopped_) return absl::CancelledError("the watcher was stopped");
    while (pending_.empty()) {
      PODREG_ASSIGN_OR_RETURN(Result result, all_.Next(deadline));
      filter_.metadata.empty() ? Sift(std::move(result)) : Translate(std::move(result));
    }
    Result next = std::move(pending_.front());
    pending_.pop_front();
    return next;
  }

  void Stop() override {
    stopped_ = true;
    all_.Stop();
  }

 private:
  struct Match {
    // Without nodes.
    std::shared_ptr<const Service> version;
    Node node;
  };

  // A node cannot change its version or namespace, so there is nothing to remember.
  void Sift(Result result) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    Service& service = result.service;
    std::erase_if(service.nodes, [&](const Node& node) { return !filter_.Matches(service, node); });
    if (!service.nodes.empty()) pending_.push_back(std::move(result));
  }

  void Translate(Result result) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mutex_) {
    const std::vector<Node> nodes = std::exchange(result.service.nodes, {});
    const auto version = std::make_shared<const Service>(std::move(result.service));
    std::map<std::pair<Action, std::shared_ptr<const Service>>, std::vector<Node>> changes;
    for (const Node& node : nodes) {
      // Another namespace may have a node with the same id.
      if (!filter_.namespace_name.empty() && node.namespace_name != filter_.namespace_name)
        continue;
      const std::array key{version->name, version->version, node.id};
      if (result.action != Action::kDelete && filter_.Matches(*version, node)) {
        const bool is_new = matches_.insert_or_assign(key, Match{version, node}).second;
        changes[{is_new ? Action::kCreate : Action::kUpdate, version}].push_back(node);
      } else if (const auto last = matches_.extract(key)) {
        changes[{Action::kDelete, last.mapped().version}].push_back(last.mapped().node);
      }
    }
    for (auto& [kind, changed] : changes) {
      pending_.push_back({.action = kind.first, .service = *kind.second});
      pending_.back().service.nodes = std::move(changed);
    }
  }

  const Watcher all_;
  const Filter filter_;
  std::atomic<bool> stopped_ = false;
  internal::Mutex mutex_;
  // By name, version and id.
  std::map<std::array<std::string, 3>, Match> matches_ ABSL_GUARDED_BY(mutex_);
  std::deque<Result> pending_ ABSL_GUARDED_BY(mutex_);
};

absl::StatusOr<std::vector<Service>> SelectFrom(Registry& registry, const std::string& name,
                                                const Filter& filter) {
  const absl::StatusOr<Snapshot> snapshot = registry.GetService(name);
  if (absl::IsNotFound(snapshot.status())) return std::vector<Service>();
  PODREG_RETURN_IF_ERROR(snapshot.status());
  return Select(*snapshot, filter);
}

}  // namespace

absl::Status AddPair(std::string_view option, const std::string& pair, Filter& filter) {
  const size_t equals = pair.find('=');
  if (equals == 0 || equals == std::string::npos) {
    return internal::Invalid(option, " takes KEY=VALUE, not ", Quote(pair));
  }
  return filter.Add(pair.substr(0, equals), pair.substr(equals + 1));
}

absl::StatusOr<Snapshot> GetMatching(Registry& registry, const Target& target) {
  absl::StatusOr<Snapshot> snapshot = registry.GetService(target.service);
  if (absl::IsNotFound(snapshot.status())) {
    return absl::NotFoundError(
        Cat(snapshot.status().message(), UnclosedFilterHint(target.service)));
  }
  if (snapshot.ok() && target.filter != Filter() && Select(*snapshot, target.filter).empty()) {
    return absl::NotFoundError(
        Cat("no live node of ", Quote(target.service), " matches ", Describe(target.filter)));
  }
  return snapshot;
}

absl::StatusOr<std::vector<Service>> ListMatching(Registry& registry, const Target& target) {
  const Filter& filter = target.filter;
  if (!target.service.empty()) return SelectFrom(registry, target.service, filter);
  PODREG_ASSIGN_OR_RETURN(std::vector<Service> services, registry.ListServices());
  if (filter.namespace_name.empty()) {
    for (Service& service : services) {
      std::erase_if(service.nodes,
                    [&](const Node& node) { return !filter.Matches(service, node); });
    }
    std::erase_if(services, [](const Service& service) { return service.nodes.empty(); });
    return services;
  }
  // The list has merged the namespaces, and only a snapshot can take them apart.
  std::set<std::string> names;
  for (const Service& service : services) names.insert(service.name);
  services.clear();
  for (const std::string& name : names) {
    PODREG_ASSIGN_OR_RETURN(std::vector<Service> versions, SelectFrom(registry, name, filter));
    std::ranges::move(versions, std::back_inserter(services));
  }
  return services;
}

absl::StatusOr<Watcher> WatchMatching(Registry& registry, const Target& target, bool replay,
                                      const std::stop_token& stop) {
  const bool hidden_replay = !replay && !target.filter.metadata.empty();
  const WatchOptions options{.service = target.service,
                             .replay = replay || hidden_replay,
                             .stop = stop,
                             .by_namespace = !target.filter.namespace_name.empty()};
  PODREG_ASSIGN_OR_RETURN(Watcher all, registry.Watch(options));
  if (target.filter == Filter()) return all;
  Watcher matching(std::make_shared<MatchingSource>(std::move(all), target.filter));
  // A replay that was not asked for is read here, and the watch starts from its end.
  while (hidden_replay && matching.Next(Deadline()).ok()) {
  }
  return matching;
}

std::string UnclosedFilterHint(std::string_view name) {
  const size_t last = name.find_last_of("()");
  if (last == std::string_view::npos || name[last] != '(') return "";
  return "; its '(' is not closed, so it is part of the name and starts no filter";
}

}  // namespace podreg::program
