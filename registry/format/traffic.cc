#include "registry/format/traffic.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

struct NumberKey {
  const char* name;
  int least;
  int most;
  bool whole;
};

constexpr NumberKey kWeight{"weight", 0, 1'000'000, false};
constexpr NumberKey kShare{"podreg.share", 0, 100, false};
constexpr NumberKey kRetries{"podreg.retries", 0, 4, true};
constexpr NumberKey kEject{"podreg.eject", 1, 100, true};
// The only codes on which gRPC's xDS clients retry.
constexpr std::array kRetryCodes{"cancelled", "deadline-exceeded", "internal", "resource-exhausted",
                                 "unavailable"};

// The metadata of a node or a version.
struct Source {
  const PackedMetadata& metadata;
  const char* kind;
  std::string_view name;
  std::vector<std::string>& problems;

  void Refuse(std::string_view key, std::string_view value, std::string_view expected) const {
    problems.push_back(Cat(kind, " ", Quote(name), " has the ", key, " ", Quote(value),
                           ", which is not ", expected, "; it is ignored"));
  }

  std::optional<double> Number(const NumberKey& key) const {
    const std::optional<std::string_view> value = metadata.Find(key.name);
    if (!value) return std::nullopt;
    double number = 0;
    if (absl::SimpleAtod(ToAbsl(*value), &number) && number >= key.least && number <= key.most &&
        (!key.whole || number == std::floor(number))) {
      // "-0" must not be shown as a negative share.
      return std::abs(number);
    }
    Refuse(key.name, *value,
           Cat(key.whole ? "a whole number" : "a number", " from ", key.least, " to ", key.most));
    return std::nullopt;
  }

  std::optional<std::string> RetryCodes() const {
    constexpr std::string_view kKey = "podreg.retry-on";
    const std::optional<std::string_view> value = metadata.Find(kKey);
    if (!value) return std::nullopt;
    // gRPC's own spelling is DEADLINE_EXCEEDED.
    std::string text = absl::AsciiStrToLower(ToAbsl(*value));
    std::ranges::replace(text, '_', '-');
    const std::set<std::string> codes =
        absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
    const auto known = [](const std::string& code) {
      return std::ranges::count(kRetryCodes, code) > 0;
    };
    if (!codes.empty() && std::ranges::all_of(codes, known)) return absl::StrJoin(codes, ",");
    Refuse(kKey, *value, "a list from " + absl::StrJoin(kRetryCodes, ", "));
    return std::nullopt;
  }
};

}  // namespace

Traffic ReadTraffic(const Claim& claim, std::vector<std::string>& problems) {
  const EntryNode& own = *claim.node;
  const Source version{*claim.entry->metadata, "version", claim.entry->version, problems};
  const Source node{*own.metadata, "node", own.id().empty() ? own.address() : own.id(), problems};
  Traffic traffic{.weight = version.Number(kWeight).value_or(1), .zone = claim.entry->pod_zone()};
  traffic.share = version.Number(kShare);
  traffic.policy = {.retries = static_cast<int>(version.Number(kRetries).value_or(0)),
                    .retry_on = version.RetryCodes().value_or(CallPolicy().retry_on),
                    .eject_percent = static_cast<int>(version.Number(kEject).value_or(0))};
  traffic.weight = node.Number(kWeight).value_or(traffic.weight);
  for (const Source* source : {&version, &node}) {
    const std::string_view zone = source->metadata.Find("zone").value_or("");
    if (!zone.empty()) traffic.zone = zone;
  }
  return traffic;
}

}  // namespace podreg::internal
