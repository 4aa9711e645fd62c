// Random pod histories against a plain model of "What a reader sees".
#pragma once

#include <rapidcheck.h>
#include <rapidcheck/detail/TestListenerAdapter.h>

#include <semaphore>
#include <set>

#include "podreg/registry/follow.h"
#include "podreg/registry/target.h"
#include "registry/dialects/go_micro.h"
#include "registry/format/encode.h"
#include "test/support/played_stores.h"
#include "test/support/testing.h"

namespace podreg::test::model {

using internal::Store;

inline constexpr std::array kDialects{Dialect::kGoMicro, Dialect::kMicroMu};
inline const Lines kNames{"x/y", "x:y", "z"};
inline const Lines kNamespaces{"ns0", "ns1"};
inline const Filter kFilter{.metadata = {{"m", "1"}}};

// A rule that a run breaks on purpose, in the model or in what feeds the registry.
enum class Sabotage {
  kNone,
  kHighestWins,
  kNoFence,
  kReadyIgnored,
  kNoRelist,
  kLostResult,
  kFollowsResults
};

struct ModelPod {
  int uid = 0;
  std::string ip{};
  bool ready = true;
  bool deleting = false;
  int restarts = 0;
  // By dialect and key name. Without a record, the annotation is corrupt.
  std::map<std::pair<Dialect, std::string>, std::optional<internal::Record>> entries{};
};

using PodName = std::pair<std::string, std::string>;

// Opens the registry under test, which reads `pods` with some delay.
using Detour =
    std::function<std::shared_ptr<Registry>(const std::shared_ptr<internal::PodAccess>& pods)>;

// Follows "z" as a plugin does, by looking it up in each callback.
class Following {
 public:
  Following(const std::shared_ptr<Registry>& registry, const std::string& name, Sabotage sabotage)
      : registry_(*registry) {
    const auto look = [this](const auto& /*changed*/) {
      const bool held = holds_next_.exchange(false);
      if (held) Pause();
      const Snapshot present = registry_.GetService("z").value_or(Snapshot());
      seen_.Add(present.versions());
      if (held) Pause();
    };
    seen_.Add({});
    subscription_ = sabotage == Sabotage::kFollowsResults
                        ? Must(registry->Subscribe({.service = name, .replay = true}, look))
                        : Must(Follow(registry, name, look));
    Must(subscription_.WaitForSync());
  }

  // `start` brings a callback. That reads the present only after `away`, and ends after `back`.
  void ReadBetween(const std::function<void()>& start, const std::function<void()>& away,
                   const std::function<void()>& back) {
    holds_next_ = true;
    start();
    for (const auto* act : {&away, &back}) {
      paused_.acquire();
      (*act)();
      resumed_.release();
    }
  }

  bool Has(const std::vector<Service>& versions) const { return seen_.EndsWith(versions); }

 private:
  void Pause() {
    paused_.release();
    resumed_.acquire();
  }

  Registry& registry_;
  std::atomic<bool> holds_next_ = false;
  std::counting_semaphore<> paused_{0};
  std::counting_semaphore<> resumed_{0};
  Recorder<std::vector<Service>> seen_{};
  Subscription subscription_;
};

class History {
 public:
  // A watcher of every service puts all names on one view, so some histories start without one.
  History(Sabotage sabotage, bool starts_wide, const Detour& detour) : sabotage_(sabotage) {
    for (const auto& store : stores_) store->Replace({});
    const auto pods = std::make_shared<PlayedStores>([this](const std::string& selector) {
      return stores_.at(selector.starts_with("micro.mu") ? 1 : 0);
    });
    registry_ = detour ? detour(pods)
                       : Must(internal::MakePodRegistry(
                             pods, {.dialects = {kDialects.begin(), kDialects.end()}}));
    if (detour) marks_ = Must(registry_->Watch({.service = "mark"}));
    for (const char* name : {starts_wide ? "" : "z", "x/y", "z"}) AddConsumer(name);
    following_ = std::make_unique<Following>(registry_, starts_wide ? "" : "z", sabotage);
    matching_ = Must(std::dynamic_pointer_cast<internal::IndexedRegistry>(registry_)->WatchMatching(
        {.service = "z"}, kFilter));
  }

  // Every choice of a step is drawn from its one number, so that a history shrinks well.
  void Step(uint64_t number) {
    dice_ = number;
    const size_t kind = Roll(20);
    if (kind == 0) {
      losing_.at(Roll(2)) = true;
    } else if (kind == 1) {
      Relist(Roll(2));
    } else if (kind == 2) {
      // The first consumer reads only at the end.
      Consumer& consumer = consumers_[1 + Roll(consumers_.size() - 1)];
      if (sabotage_ == Sabotage::kLostResult) consumer.watcher.Next(Deadline()).IgnoreError();
      consumer.fold.Drain(consumer.watcher, Roll(8));
    } else if (kind == 3) {
      AddConsumer(Roll(2) == 0 ? "" : kNames[Roll(3)]);
    } else if (kind == 4) {
      CheckQuietPoint(1);
    } else if (kind == 6 && Roll(3) == 0) {
      FlapBehindACallback();
    } else {
      // A storm pushes slow consumers past the backlog that is kept exactly.
      for (size_t count = kind == 5 ? 60 : 1; count > 0; --count) ChangePod();
    }
  }

  void CheckQuietPoint(size_t first_consumer) {
    Settle();
    for (Consumer& consumer : std::span(consumers_).subspan(first_consumer)) {
      consumer.fold.Drain(consumer.watcher);
      RC_ASSERT(consumer.fold.nodes() == ExpectedNodes(consumer.name));
    }
    std::vector<Service> all;
    for (const std::string& name : kNames) {
      const std::vector<Service> expected = ExpectedVersions(name);
      const absl::StatusOr<Snapshot> snapshot = registry_->GetService(name);
      RC_ASSERT(absl::IsNotFound(snapshot.status()) == expected.empty());
      if (!expected.empty()) RC_ASSERT(Must(snapshot).versions() == expected);
      all.insert(all.end(), expected.begin(), expected.end());
    }
    RC_ASSERT(Must(registry_->ListServices()) == all);
    CheckFilters();
    // Only a run that is meant to fail gives up soon.
    RC_ASSERT(Eventually([&] { return following_->Has(ExpectedVersions("z")); },
                         sabotage_ == Sabotage::kNone ? 60s : 1s));
  }

 private:
  struct Consumer {
    std::string name;
    Watcher watcher;
    Fold fold;
  };

  void Settle() {
    for (size_t stream = 0; stream < 2; ++stream) {
      if (losing_.at(stream)) Relist(stream);
      if (marks_) AwaitDelivery(stream);
    }
  }

  // A callback reads the present while a node is away, which then returns as it was, behind more
  // changes than a backlog keeps.
  void FlapBehindACallback() {
    Settle();
    const PodName name{"ns0", "flapping"};
    ModelPod& pod = pods_[name];
    const auto set_ready = [&](bool ready) {
      pod.ready = ready;
      stores_[1]->Put(ToObject(name));
    };
    pod.entries[{kDialects[1], "z"}] =
        internal::Record{.service = {.name = "z", .nodes = {{"f", Cat("h:", ++version_)}}}};
    following_->ReadBetween([&] { set_ready(true); },
                            [&] {
                              set_ready(false);
                              Settle();
                            },
                            [&] {
                              for (int change = 0; change <= 200; ++change)
                                set_ready(change % 2 == 0);
                              Settle();
                            });
    CheckQuietPoint(1);
  }

  // A dialect's changes arrive in order, so a pod that comes and goes shows that all have.
  void AwaitDelivery(size_t stream) {
    const PodName name{"ns0", "mark"};
    pods_[name].entries[{kDialects.at(stream), "mark"}] =
        internal::Record{.service = {.name = "mark", .nodes = {{"mark", "h:1"}}}};
    stores_.at(stream)->Put(ToObject(name));
    RC_ASSERT(NextLine(*marks_) == "create mark@ mark=h:1");
    pods_.erase(name);
    stores_.at(stream)->Remove(name);
    RC_ASSERT(NextLine(*marks_) == "delete mark@ mark=h:1");
  }

  // A lookup and a watch match each node against what its own pod states.
  void CheckFilters() {
    const Snapshot snapshot = registry_->GetService("z").value_or(Snapshot());
    for (const std::string& space : kNamespaces) {
      RC_ASSERT(Select(snapshot, {.namespace_name = space}) == ExpectedVersions("z", space));
    }
    std::vector<Service> expected = ExpectedNodes("z");
    std::erase_if(expected, [](const Service& one) { return !kFilter.Matches(one, one.nodes[0]); });
    matched_.Drain(matching_);
    RC_ASSERT(matched_.nodes() == expected);
    RC_ASSERT(NodeLines(Select(snapshot, kFilter)) == NodeLines(expected));
  }

  size_t Roll(size_t sides) {
    dice_ = (dice_ * 6364136223846793005U) + 1442695040888963407U;
    return (dice_ >> 33U) % sides;
  }

  void AddConsumer(const std::string& name) {
    consumers_.push_back({name, Must(registry_->Watch({.service = name, .replay = true})), {}});
  }

  internal::Record RandomRecord(const ModelPod& pod) {
    internal::Record record{.service = {.name = kNames[Roll(3)],
                                        .version = Cat(Roll(2)),
                                        .metadata = {{"m", Cat(Roll(2))}}}};
    for (const char* id : {"n1", "n2", "n3"}) {
      if (Roll(2) == 0)
        record.service.nodes.push_back({id, Roll(3) == 0 ? ":1" : Cat("h:", 1 + Roll(2))});
    }
    if (Roll(3) == 0)
      record.stamp = internal::Stamp{.restarts = pod.restarts + static_cast<int>(Roll(2))};
    return record;
  }

  void ChangePod() {
    const PodName name{Cat("ns", Roll(2)), Cat("p", Roll(2))};
    if (!pods_.contains(name))
      pods_[name] = {.uid = ++version_, .ip = Roll(4) == 0 ? "" : "127.0.0.1"};
    ModelPod& pod = pods_[name];
    const std::pair key{kDialects.at(Roll(2)), internal::KeyName(kNames[Roll(3)])};
    switch (Roll(16)) {
      case 0: pods_.erase(name); break;
      case 1: pod = {.uid = ++version_, .ip = "127.0.0.2", .entries = pod.entries}; break;
      case 2: pod.ready = !pod.ready; break;
      case 3: pod.deleting = Roll(3) == 0; break;
      case 4: ++pod.restarts; break;
      case 5: pod.ip = Cat("127.0.0.", 1 + Roll(2)); break;
      case 6: pod.entries.erase(key); break;
      case 7: pod.entries[key] = std::nullopt; break;
      default: pod.entries[key] = RandomRecord(pod);
    }
    for (size_t stream = 0; stream < 2; ++stream) {
      if (losing_.at(stream)) continue;
      Store& store = *stores_.at(stream);
      pods_.contains(name) ? store.Put(ToObject(name)) : store.Remove(name);
    }
  }

  void Relist(size_t stream) {
    losing_.at(stream) = false;
    std::vector<ObjectPtr> all;
    all.reserve(pods_.size());
    for (const auto& [name, pod] : pods_) all.push_back(ToObject(name));
    if (sabotage_ != Sabotage::kNoRelist) stores_.at(stream)->Replace(all);
  }

  ObjectPtr ToObject(const PodName& name) {
    const ModelPod& pod = pods_.at(name);
    Metadata labels;
    Metadata annotations;
    for (const auto& [key, record] : pod.entries) {
      const auto& keys =
          key.first == Dialect::kGoMicro ? internal::kGoMicroKeys : internal::kMicroMuKeys;
      labels[std::string(keys.type_label)] = labels[keys.Selector(key.second)] = "service";
      annotations[keys.Annotation(key.second)] =
          record ? internal::EncodeRecord(*record) : "{corrupt";
    }
    return std::make_shared<const Object>(
        ObjectFields{.namespace_name = name.first,
                     .name = name.second,
                     .uid = Cat(pod.uid),
                     .resource_version = Cat(++version_),
                     .deleting = pod.deleting,
                     .labels{labels.begin(), labels.end()},
                     .annotations{annotations.begin(), annotations.end()},
                     .pod_phase = "Running",
                     .pod_ip = pod.ip,
                     .pod_ready = pod.ready,
                     .pod_restarts = pod.restarts});
  }

  // One service for each live claim to a node, from the lowest namespace, pod and dialect up.
  std::vector<Service> LiveClaims(const std::string& wanted, const std::string& space) const {
    std::vector<Service> claims;
    for (const auto& [name, pod] : pods_) {
      if (!space.empty() && name.first != space) continue;
      if (pod.deleting || (!pod.ready && sabotage_ != Sabotage::kReadyIgnored)) continue;
      for (const auto& [key, record] : pod.entries) {
        if (!record || internal::KeyName(record->service.name) != key.second) continue;
        if (!wanted.empty() && record->service.name != wanted) continue;
        if (record->stamp && record->stamp->restarts != pod.restarts &&
            sabotage_ != Sabotage::kNoFence)
          continue;
        for (Node node : record->service.nodes) {
          if (node.address == ":1") {
            if (pod.ip.empty()) continue;
            node = {Cat(node.id, "-", name.second, ".", name.first), pod.ip + ":1"};
          }
          std::tie(node.namespace_name, node.pod) = name;
          claims.emplace_back(record->service).nodes = {node};
        }
      }
    }
    if (sabotage_ == Sabotage::kHighestWins) std::ranges::reverse(claims);
    return claims;
  }

  std::vector<Service> ExpectedNodes(const std::string& wanted,
                                     const std::string& space = "") const {
    std::vector<Service> claims = LiveClaims(wanted, space);
    const auto identity = [](const Service& one) {
      return std::tie(one.name, one.version, one.nodes[0].id, one.nodes[0].namespace_name);
    };
    std::ranges::stable_sort(claims, {}, identity);
    claims.erase(std::ranges::unique(claims, {}, identity).begin(), claims.end());
    return claims;
  }

  std::vector<Service> ExpectedVersions(const std::string& name,
                                        const std::string& space = "") const {
    const std::vector<Service> claims = LiveClaims(name, space);
    std::vector<Service> versions;
    for (const Service& one : ExpectedNodes(name, space)) {
      if (versions.empty() || versions.back().version != one.version) {
        versions.emplace_back(*std::ranges::find(claims, one.version, &Service::version))
            .nodes = {};
      }
      versions.back().nodes.push_back(one.nodes[0]);
    }
    return versions;
  }

  const Sabotage sabotage_;
  // One for each dialect.
  const std::array<std::shared_ptr<Store>, 2> stores_{std::make_shared<Store>(),
                                                      std::make_shared<Store>()};
  std::shared_ptr<Registry> registry_;
  std::vector<Consumer> consumers_;
  Watcher matching_;
  Fold matched_;
  std::unique_ptr<Following> following_;
  std::optional<Watcher> marks_;
  std::map<PodName, ModelPod> pods_;
  std::array<bool, 2> losing_{};
  int version_ = 0;
  uint64_t dice_ = 0;
};

// Empty if every history agrees with the model; otherwise the one that does not.
inline std::string FindDisagreement(Sabotage sabotage, int histories = 150,
                                    const Detour& detour = {}) {
  rc::detail::TestParams params;
  params.seed = 20261225;
  params.maxSuccess = histories;
  params.maxSize = 120;
  params.disableShrinking = sabotage != Sabotage::kNone;
  // A history that fails by a race may pass when it is run again for the report.
  struct FirstFailure : rc::detail::TestListenerAdapter {
    void onTestCaseFinished(const rc::detail::CaseDescription& run) override {
      if (run.result.type == rc::detail::CaseResult::Type::Failure) cause = run.result.description;
    }
    std::string cause;
  } first;
  const auto property = [&](bool starts_wide, const std::vector<uint64_t>& steps) {
    History history(sabotage, starts_wide, detour);
    for (const uint64_t step : steps) history.Step(step);
    history.CheckQuietPoint(0);
  };
  const auto result =
      rc::detail::checkTestable(property, rc::detail::TestMetadata(), params, first);
  if (result.is<rc::detail::SuccessResult>()) return "";
  std::ostringstream report;
  rc::detail::printResultMessage(result, report);
  return Cat(report.str(), "\nAt first: ", first.cause);
}

}  // namespace podreg::test::model
