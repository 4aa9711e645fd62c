#include "registry/format/traffic.h"

#include <algorithm>

#include "client/base/status.h"
#include "registry/format/traffic_keys.h"
#include "registry/format/values.h"

namespace podreg::internal {
namespace {

constexpr int kMaxWeight = 1'000'000;
constexpr double kKratosWeight = 100;

// Reads one place that has keys: a pod's labels and annotations, a version or a node.
class Reader {
 public:
  Reader(const char* kind, std::string_view name, Traffic& traffic,
         std::vector<std::string>& problems)
      : kind_(kind), name_(name), traffic_(traffic), problems_(problems) {}

  // A key that only looks like the share's sets `mistyped_zero`, to whether its value is 0.
  void Read(const PackedMetadata& metadata, std::optional<bool>& mistyped_zero) {
    metadata.ForEach([&](std::string_view key, std::string_view value) {
      key_ = key;
      value_ = value;
      if (key == "weight") ReadWeight();
      if (key == "zone" && !value.empty()) traffic_.zone = value;
      const KeyMeaning meaning = MeaningOf(key);
      if (meaning.kind == KeyMeaning::Kind::kKnown) ReadKnown(meaning.key);
      if (meaning.kind == KeyMeaning::Kind::kUnknown)
        SayOfKey("podreg does not know; it is ignored");
      if (meaning.kind != KeyMeaning::Kind::kMistypedShare) return;
      const bool zero = NumberIn(value) == 0.0;
      SayOfKey(
          Cat("looks like ", kShareKey,
              zero ? ", and counts as the share 0" : "; without that key, its nodes stand by"));
      mistyped_zero = mistyped_zero.value_or(false) || zero;
    });
  }

 private:
  void SayOfKey(std::string_view rest) {
    problems_.push_back(
        Cat(kind_, " ", Quote(name_), " has the key ", Quote(key_), ", which ", rest));
  }

  void SayOfValue(std::string_view rest) {
    problems_.push_back(Cat(kind_, " ", Quote(name_), " has the ", Printable(key_), " ",
                            Quote(value_), ", which ", rest));
  }

  void ReadKnown(std::string_view key) {
    if (key != key_) SayOfKey(Cat("is read as ", key));
    CallPolicy& policy = traffic_.policy;
    if (key == kShareKey) TakeShare(ReadShare(value_));
    if (key == kRetryOnKey) Take(ReadRetryCodes(value_), policy.retry_on);
    if (key == kRetriesKey) Take(ReadRetries(value_), policy.retries);
    if (key == kEjectKey) Take(ReadEjection(value_), policy.eject_percent);
  }

  template <typename T>
  void Take(const Reading<T>& read, T& setting) {
    if (read.value) setting = *read.value;
    if (!read.fault.empty()) SayOfValue(Cat(read.fault, "; ", OutcomeOf(read)));
  }

  // Of several, the smallest counts.
  void TakeShare(const Reading<double>& read) {
    if (read.value) {
      traffic_.share.percent = std::min(*read.value, traffic_.share.percent.value_or(100));
    } else {
      SayOfValue(read.fault + "; its nodes stand by");
      traffic_.share.stands_by = true;
    }
  }

  void ReadWeight() {
    const std::optional<double> weight = NumberIn(value_);
    if (weight && *weight <= kMaxWeight) {
      traffic_.weight = *weight;
    } else {
      SayOfValue(Cat("is not a number from 0 to ", kMaxWeight, "; it is ignored"));
    }
  }

  const char* const kind_;
  const std::string_view name_;
  Traffic& traffic_;
  std::vector<std::string>& problems_;
  std::string_view key_;
  std::string_view value_;
};

}  // namespace

Traffic ReadTraffic(const Claim& claim, std::vector<std::string>& problems) {
  const Entry& entry = *claim.entry;
  const EntryNode& node = *claim.node;
  Traffic traffic{.weight = entry.facts.in_kratos ? kKratosWeight : 1, .zone = entry.pod_zone()};
  std::optional<bool> mistyped_zero;
  const auto read = [&](const char* kind, std::string_view name, const PackedMetadata& metadata) {
    Reader(kind, name, traffic, problems).Read(metadata, mistyped_zero);
  };
  if (entry.faults) read("pod", entry.pod(), entry.faults->pod_keys);
  read("version", entry.version, *entry.metadata);
  read("node", node.id().empty() ? node.address() : node.id(), *node.metadata);
  Share& share = traffic.share;
  if (mistyped_zero && !share.percent) share.stands_by = true;
  // A rollback holds, whatever else is wrong.
  if (mistyped_zero.value_or(false) || share.at_zero()) share = {.percent = 0};
  if (share.stands_by) share.percent.reset();
  return traffic;
}

}  // namespace podreg::internal
