#include "registry/policy/keys.h"

#include <algorithm>
#include <array>
#include <limits>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_join.h"
#include "absl/time/time.h"
#include "client/base/strings.h"
#include "client/scope.h"
#include "registry/format/values.h"
#include "registry/policy/lists.h"

namespace podreg::internal {
namespace {

struct Fault {
  std::string cause;
  std::string outcome = "it is ignored";
};
using Faults = std::vector<Fault>;

void ReadSplit(std::string_view value, Policy& policy, Faults& faults) {
  for (const SplitPair& pair : PairsIn(value)) {
    if (!pair.version || !pair.share) {
      faults.push_back(
          {Cat("has ", Quote(pair.text), ", which is not VERSION=SHARE with a share from 0 to 100"),
           pair.version ? Cat("version ", Quote(*pair.version), " stands by") : "that is ignored"});
    }
    if (!pair.version) continue;
    const auto [known, fresh] = policy.split.emplace(*pair.version, pair.share);
    if (fresh || known->second == pair.share) continue;
    faults.push_back(
        {Cat("names version ", Quote(*pair.version), " twice"), "the smaller share counts"});
    // One that cannot be read is the smallest, but for 0.
    known->second =
        known->second == 0.0 || pair.share == 0.0 ? 0.0 : std::min(known->second, pair.share);
  }
}

// What is written as a pair still names its version, so that an abort holds.
Policy::Names VersionsIn(std::string_view value, Faults& faults) {
  Policy::Names versions;
  for (const std::string& word : WordsIn(value)) {
    const std::string version = word.substr(0, word.find('='));
    if (!version.empty()) versions.insert(VersionIn(version));
    if (version != word)
      faults.push_back({Cat("has ", Quote(word), ", which is not a version"),
                        "what follows the version is ignored"});
  }
  return versions;
}

void ReadPromoted(std::string_view value, Policy& policy, Faults& faults) {
  const Policy::Names versions = VersionsIn(value, faults);
  if (versions.size() == 1) policy.promoted = *versions.begin();
  if (versions.size() > 1) faults.push_back({"is not one version"});
}

void ReadMaxLoad(std::string_view value, Policy& policy, Faults& faults) {
  const double load =
      SaysOff(value) ? std::numeric_limits<double>::infinity() : NumberIn(value).value_or(0);
  // "300%" must not pass for 300.
  if (load < 1 || value.ends_with('%'))
    return faults.push_back({"is not a number of at least 1, or off"});
  policy.max_load = load;
}

void ReadZones(std::string_view value, Policy& policy, Faults& faults) {
  const std::string word = absl::AsciiStrToLower(ToAbsl(value));
  if (word == "balanced") policy.zones = ZonePolicy::kBalanced;
  if (word == "strict") policy.zones = ZonePolicy::kStrict;
  if (SaysOff(word)) policy.zones = ZonePolicy::kOff;
  if (policy.zones == ZonePolicy::kUnset) faults.push_back({"is not balanced, strict or off"});
}

void ReadPortName(std::string_view value, Policy& policy, Faults& faults) {
  if (value.find_first_of(",() \t\r\n") != std::string_view::npos)
    return faults.push_back({"is not one port's name or number"});
  policy.port = value;
}

void ReadWarmup(std::string_view value, Policy& policy, Faults& faults) {
  const std::string text(SaysOff(value) ? "0" : value);
  absl::Duration time;
  const bool parsed = absl::ParseDuration(text, &time) || absl::ParseDuration(text + "s", &time);
  if (!parsed || time < absl::ZeroDuration() || time > absl::Hours(24))
    return faults.push_back({"is not a time such as 30s or 2m, of at most 24h"});
  policy.warmup = absl::ToChronoMilliseconds(absl::Ceil(time, absl::Seconds(1)));
}

void ReadCallers(std::string_view value, Policy& policy, Faults& faults) {
  for (std::string& word : WordsIn(value)) {
    if (word == kAllNamespaces || CheckName("namespace", word).ok()) {
      policy.callers.insert(std::move(word));
    } else {
      faults.push_back(
          {Cat("has ", Quote(word), ", which is not a namespace or *"), "that is ignored"});
    }
  }
}

template <auto kSetting>
void ReadVersions(std::string_view value, Policy& policy, Faults& faults) {
  policy.*kSetting = VersionsIn(value, faults);
}

template <auto kSetting, auto kRead>
void ReadAsOnPods(std::string_view value, Policy& policy, Faults& faults) {
  const auto read = kRead(value);
  policy.*kSetting = read.value;
  if (!read.fault.empty()) faults.push_back({read.fault, OutcomeOf(read)});
}

struct PolicyKey {
  const char* name;
  // The value is not empty, and has no white space around it.
  void (*read)(std::string_view value, Policy& policy, Faults& faults);
  bool is_setting = true;
};

constexpr std::array<PolicyKey, 12> kPolicyKeys{{
    {kSplitKey, ReadSplit, false},
    {kAbortedKey, ReadVersions<&Policy::aborted>, false},
    {kPromotedKey, ReadPromoted, false},
    {kRetiredKey, ReadVersions<&Policy::retired>, false},
    {"max-load", ReadMaxLoad},
    {"zones", ReadZones},
    {"port", ReadPortName},
    {"warmup", ReadWarmup},
    {"retries", ReadAsOnPods<&Policy::retries, ReadRetries>},
    {"retry-on", ReadAsOnPods<&Policy::retry_on, ReadRetryCodes>},
    {"eject", ReadAsOnPods<&Policy::eject_percent, ReadEjection>},
    {"callers", ReadCallers},
}};

Faults ReadValue(const std::string& key, std::string_view value, Policy& policy) {
  Faults faults;
  const auto* const known = std::ranges::find(kPolicyKeys, key, &PolicyKey::name);
  const std::string typed = AsTyped(value);
  value = ToStd(absl::StripAsciiWhitespace(typed));
  // A chart renders nothing for a value that is not set.
  if (known != kPolicyKeys.end() && !value.empty()) known->read(value, policy, faults);
  return faults;
}

// Its letters, without an ending such as "s" or "ed".
std::string StemOf(std::string_view key) {
  std::string stem;
  std::ranges::copy_if(key, std::back_inserter(stem), absl::ascii_isalnum);
  absl::AsciiStrToLower(&stem);
  if (stem.ends_with('s') || stem.ends_with("ed")) stem.pop_back();
  if (stem.ends_with('e')) stem.pop_back();
  return stem;
}

constexpr std::string_view kOurPrefix = "podreg";

}  // namespace

bool IsPolicyAnnotation(std::string_view annotation) {
  return absl::StartsWithIgnoreCase(ToAbsl(annotation), ToAbsl(kOurPrefix)) &&
         annotation.find_first_of("/._") == kOurPrefix.size();
}

std::string PolicyKeyOf(std::string_view written) {
  if (IsPolicyAnnotation(written)) {
    const size_t slash = written.find('/');
    written.remove_prefix(slash == std::string_view::npos ? kOurPrefix.size() : slash);
  }
  const std::string stem = StemOf(written);
  for (const PolicyKey& key : kPolicyKeys) {
    if (stem == StemOf(key.name)) return key.name;
  }
  return stem == StemOf(kServiceKey) ? kServiceKey : "";
}

std::string SettingKeys() {
  std::vector<std::string> names;
  for (const PolicyKey& key : kPolicyKeys) {
    if (key.is_setting) names.emplace_back(key.name);
  }
  return absl::StrJoin(names, ", ");
}

Policy ReadPolicy(Metadata values) {
  constexpr size_t kMostFaults = 10;
  Policy policy;
  for (const auto& [key, value] : values) {
    Faults faults = ReadValue(key, value, policy);
    if (faults.size() > kMostFaults) {
      faults[kMostFaults] = {Cat("has ", faults.size() - kMostFaults, " more faults"),
                             "they are not listed"};
      faults.resize(kMostFaults + 1);
    }
    for (const auto& [cause, outcome] : faults)
      policy.problems.push_back(
          Cat("the policy's ", key, " ", Quote(value), " ", cause, "; ", outcome));
  }
  policy.values = std::move(values);
  return policy;
}

std::string FaultOf(const std::string& key, std::string_view value) {
  Policy unused;
  const Faults faults = ReadValue(key, value, unused);
  return faults.empty() ? "" : faults.front().cause;
}

}  // namespace podreg::internal
