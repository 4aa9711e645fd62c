#include "registry/format/traffic.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "client/base/status.h"
#include "registry/format/traffic_keys.h"

namespace podreg::internal {
namespace {

constexpr int kMaxWeight = 1'000'000;
constexpr int kMaxRetries = 4;
constexpr double kKratosWeight = 100;
// The only codes on which gRPC's xDS clients retry.
constexpr std::array kRetryCodes{"cancelled", "deadline-exceeded", "internal", "resource-exhausted",
                                 "unavailable"};

// Finite and not negative. It may have a '%'.
std::optional<double> NumberIn(std::string_view value) {
  const absl::string_view text = absl::StripSuffix(absl::StripAsciiWhitespace(ToAbsl(value)), "%");
  double number = 0;
  if (!absl::SimpleAtod(text, &number) || !std::isfinite(number) || number < 0) return std::nullopt;
  // "-0" must not be shown as a negative share.
  return std::abs(number);
}

bool SaysOff(std::string_view value) {
  const std::string word = absl::AsciiStrToLower(absl::StripAsciiWhitespace(ToAbsl(value)));
  return std::ranges::count(std::array{"off", "false", "no", "none", "never"}, word) > 0;
}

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
    if (key == kShareKey) ReadShare();
    if (key == kRetryOnKey) ReadRetryCodes();
    if (key == kRetriesKey) policy.retries = Whole(kMaxRetries).value_or(policy.retries);
    if (key == kEjectKey)
      policy.eject_percent = SaysOff(value_) ? 0 : Whole(100).value_or(policy.eject_percent);
  }

  // Of several, the smallest counts.
  void ReadShare() {
    const std::optional<double> share = NumberIn(value_);
    if (share && *share <= 100) {
      traffic_.share = std::min(*share, traffic_.share.value_or(100));
    } else {
      SayOfValue("is not a number from 0 to 100; its nodes stand by");
      traffic_.share_is_unreadable = true;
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

  // The nearest that is allowed, but never 0 for more than that.
  std::optional<int> Whole(int most) {
    const std::optional<double> number = NumberIn(value_);
    const auto whole = static_cast<int>(std::ceil(std::min<double>(number.value_or(0), most)));
    if (number != whole) {
      SayOfValue(Cat("is not a whole number from 0 to ", most, "; it ",
                     number ? Cat("counts as ", whole) : "is ignored"));
    }
    return number ? std::optional(whole) : std::nullopt;
  }

  void ReadRetryCodes() {
    // gRPC's own spellings are DEADLINE_EXCEEDED and, in Go, Canceled.
    std::string text = absl::AsciiStrToLower(ToAbsl(value_));
    std::ranges::replace(text, '_', '-');
    std::set<std::string> codes =
        absl::StrSplit(text, absl::ByAnyChar(",;| \t\n"), absl::SkipEmpty());
    if (codes.erase("canceled") > 0) codes.insert("cancelled");
    const size_t unknown = std::erase_if(
        codes, [](const std::string& code) { return std::ranges::count(kRetryCodes, code) == 0; });
    if (!codes.empty()) traffic_.policy.retry_on = absl::StrJoin(codes, ",");
    if (unknown == 0 && !codes.empty()) return;
    SayOfValue(Cat("is not a list from ", absl::StrJoin(kRetryCodes, ", "), "; it counts as ",
                   traffic_.policy.retry_on));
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
  if (mistyped_zero && !traffic.share) traffic.share_is_unreadable = true;
  // A rollback holds, whatever else is wrong.
  if (mistyped_zero.value_or(false)) traffic.share = 0;
  if (traffic.share == 0.0) traffic.share_is_unreadable = false;
  if (traffic.share_is_unreadable) traffic.share.reset();
  return traffic;
}

}  // namespace podreg::internal
