#include "registry/policy/edits.h"

#include <algorithm>
#include <array>
#include <charconv>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "client/base/status.h"
#include "registry/policy/keys.h"
#include "registry/policy/lists.h"

namespace podreg::internal {
namespace {

constexpr size_t kMaxValueBytes = 4096;

absl::Status CheckText(std::string_view what, std::string_view text) {
  if (text.size() > kMaxValueBytes)
    return Invalid(what, " is past the limit of ", kMaxValueBytes, " bytes");
  return IsUtf8(text) ? absl::OkStatus() : Invalid(what, " ", Quote(text), " is not UTF-8");
}

absl::Status Check(const AbortVersion& change) { return CheckText("the version", change.version); }
absl::Status Check(const PromoteVersion& change) {
  return CheckText("the version", change.version);
}

absl::Status Check(const SplitCalls& change) {
  for (const auto& [version, share] : change.shares) {
    PODREG_RETURN_IF_ERROR(CheckText("the version", version));
    if (share >= 0 && share <= 100) continue;
    return Invalid("the share ", share, " of version ", Quote(version), " is not from 0 to 100");
  }
  return absl::OkStatus();
}

absl::Status Check(const SetPolicyKeys& change) {
  const Metadata commands{{kSplitKey, "split"},
                          {kAbortedKey, "abort"},
                          {kPromotedKey, "promote"},
                          {kRetiredKey, "promote"}};
  std::set<std::string> seen;
  for (const auto& [written, value] : change.values) {
    const std::string key = PolicyKeyOf(written);
    if (key.empty() || key == kServiceKey)
      return Invalid("a policy has no key ", Quote(written), "; it has ", SettingKeys());
    if (!seen.insert(key).second) return Invalid("the key ", key, " appears twice");
    if (!value) continue;
    if (commands.contains(key))
      return Invalid("the key ", key, " is set by podreg ", commands.at(key));
    PODREG_RETURN_IF_ERROR(CheckText("the value of " + key, *value));
    if (absl::StripAsciiWhitespace(*value).empty())
      return Invalid("the key ", key, " has no value; to remove it, give ", key, "-");
    if (const std::string fault = FaultOf(key, *value); !fault.empty())
      return Invalid("the ", key, " ", Quote(*value), " ", fault);
  }
  return absl::OkStatus();
}

class Editor {
 public:
  Editor(const Policy& policy, const PodsByVersion& pods) : policy_(policy), pods_(pods) {}

  void operator()(const SplitCalls& change) {
    Policy::Names named;
    Policy::Names aborted = policy_.aborted;
    Policy::Names retired = policy_.retired;
    std::vector<std::string> pairs;
    for (const auto& [version, share] : change.shares) {
      std::array<char, 32> digits{};
      char* const end =
          std::to_chars(digits.data(), digits.data() + digits.size(), std::abs(share)).ptr;
      pairs.push_back(Cat(SpellVersion(version), "=", std::string_view(digits.data(), end)));
      named.insert(version);
      retired.erase(version);
      if (share > 0) aborted.erase(version);
      if (policy_.promoted == version) Set(kPromotedKey, "");
    }
    if (!change.clear) std::ranges::move(PairsBut(named), std::back_inserter(pairs));
    std::ranges::sort(pairs);
    if (change.clear || !named.empty()) Set(kSplitKey, absl::StrJoin(pairs, ","));
    SetVersions(kAbortedKey, policy_.aborted, aborted);
    SetVersions(kRetiredKey, policy_.retired, retired);
  }

  void operator()(const AbortVersion& change) {
    Policy::Names aborted = policy_.aborted;
    aborted.insert(change.version);
    SetVersions(kAbortedKey, policy_.aborted, aborted);
  }

  // A version counts though its pods are down, or the split leaves it nothing: it would get calls
  // as soon as that is over.
  void operator()(const PromoteVersion& change) {
    Policy::Names retired;
    bool has_all_calls = true;
    for (const auto& [version, share, serves] : pods_.Under(policy_)) {
      if (version == change.version) continue;
      const bool gets_calls = !share.at_zero() && !share.stands_by;
      // The split must not be left to say what a retirement has kept from counting.
      const bool stays = policy_.retired.contains(version) && share.source != Share::Source::kSplit;
      if (gets_calls || stays) retired.insert(version);
      has_all_calls = has_all_calls && !gets_calls;
    }
    // After "1=0,2=100", that 0 would bar the way back. One on a later version stays.
    const std::optional<std::string> predecessor = pods_.PredecessorOf(change.version);
    if (has_all_calls && policy_.promoted != change.version && predecessor &&
        policy_.split.contains(*predecessor))
      retired.insert(*predecessor);
    SetVersions(kRetiredKey, policy_.retired, retired);
    Policy::Names aborted = policy_.aborted;
    aborted.erase(change.version);
    SetVersions(kAbortedKey, policy_.aborted, aborted);
    Set(kPromotedKey, SpellVersion(change.version));
    Policy::Names dropped = std::move(retired);
    dropped.insert(change.version);
    if (std::ranges::any_of(dropped,
                            [&](const std::string& one) { return policy_.split.contains(one); }))
      Set(kSplitKey, absl::StrJoin(PairsBut(dropped), ","));
  }

  void operator()(const SetPolicyKeys& change) {
    for (const auto& [key, value] : change.values) Set(PolicyKeyOf(key), value.value_or(""));
  }

  PairChanges edits;

 private:
  // An empty value removes the key.
  void Set(const std::string& key, const std::string& value) {
    const auto present = policy_.values.find(key);
    if (present == policy_.values.end() ? value.empty()
                                        : present->second == value && !value.empty())
      return;
    edits[key] = value.empty() ? std::nullopt : std::optional(value);
  }

  void SetVersions(const std::string& key, const Policy::Names& before,
                   const Policy::Names& after) {
    const auto spell = [](std::string* out, const std::string& version) {
      *out += SpellVersion(version);
    };
    if (after != before) Set(key, absl::StrJoin(after, ",", spell));
  }

  std::vector<std::string> PairsBut(const Policy::Names& versions) const {
    std::vector<std::string> kept;
    const auto split = policy_.values.find(kSplitKey);
    if (split == policy_.values.end()) return kept;
    for (SplitPair& pair : PairsIn(split->second)) {
      if (!pair.version || !versions.contains(*pair.version)) kept.push_back(std::move(pair.text));
    }
    return kept;
  }

  const Policy& policy_;
  const PodsByVersion& pods_;
};

}  // namespace

absl::Status CheckValues(const PolicyChange& change) {
  return std::visit([](const auto& one) { return Check(one); }, change);
}

PairChanges EditsFor(const PolicyChange& change, const Policy& policy, const PodsByVersion& pods) {
  Editor editor(policy, pods);
  std::visit(editor, change);
  return std::move(editor.edits);
}

}  // namespace podreg::internal
