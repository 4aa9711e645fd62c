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
  const Metadata& metadata;
  const char* kind;
  const std::string& name;
  std::vector<std::string>& problems;

  void Refuse(const Metadata::value_type& pair, std::string_view expected) const {
    problems.push_back(Cat(kind, " ", Quote(name), " has the ", pair.first, " ", Quote(pair.second),
                           ", which is not ", expected, "; it is ignored"));
  }

  std::optional<double> Number(const NumberKey& key) const {
    const auto pair = metadata.find(key.name);
    if (pair == metadata.end()) return std::nullopt;
    double number = 0;
    if (absl::SimpleAtod(pair->second, &number) && number >= key.least && number <= key.most &&
        (!key.whole || number == std::floor(number))) {
      // "-0" must not be shown as a negative share.
      return std::abs(number);
    }
    Refuse(*pair,
           Cat(key.whole ? "a whole number" : "a number", " from ", key.least, " to ", key.most));
    return std::nullopt;
  }

  std::optional<std::string> RetryCodes() const {
    const auto pair = metadata.find("podreg.retry-on");
    if (pair == metadata.end()) return std::nullopt;
    // gRPC's own spelling is DEADLINE_EXCEEDED.
    std::string text = absl::AsciiStrToLower(pair->second);
    std::ranges::replace(text, '_', '-');
    const std::set<std::string> codes =
        absl::StrSplit(text, absl::ByAnyChar(", "), absl::SkipEmpty());
    const auto known = [](const std::string& code) {
      return std::ranges::count(kRetryCodes, code) > 0;
    };
    if (!codes.empty() && std::ranges::all_of(codes, known)) return absl::StrJoin(codes, ",");
    Refuse(*pair, "a list from " + absl::StrJoin(kRetryCodes, ", "));
    return std::nullopt;
  }
};

}  // namespace

Cordons::Cordons(const Object& pod) {
  for (const auto& [key, reason] : pod.annotations()) {
    if (key == kPodCordon) on_pod_ = reason;
    if (key.starts_with(kEntryCordon)) on_entries_[key.substr(kEntryCordon.size())] = reason;
  }
}

std::string_view Cordons::On(std::string_view key_name) const {
  const auto found = on_entries_.find(key_name);
  return found == on_entries_.end() || found->second.empty() ? on_pod_ : found->second;
}

VersionTraffic ReadTraffic(const Service& version, std::vector<std::string>& problems) {
  const Source source{version.metadata, "version", version.version, problems};
  return {.weight = source.Number(kWeight).value_or(1),
          .share = source.Number(kShare),
          .policy = {.retries = static_cast<int>(source.Number(kRetries).value_or(0)),
                     .retry_on = source.RetryCodes().value_or(CallPolicy().retry_on),
                     .eject_percent = static_cast<int>(source.Number(kEject).value_or(0))}};
}

std::optional<double> ReadWeight(const Node& node, std::vector<std::string>& problems) {
  return Source{node.metadata, "node", node.id.empty() ? node.address : node.id, problems}.Number(
      kWeight);
}

std::vector<std::string> TrafficProblems(const Service& version) {
  std::vector<std::string> problems;
  ReadTraffic(version, problems);
  for (const Node& node : version.nodes) ReadWeight(node, problems);
  return problems;
}

const std::string& ZoneOf(const Service& version, const Node& node) {
  for (const Metadata* metadata : {&node.metadata, &version.metadata}) {
    const auto zone = metadata->find("zone");
    if (zone != metadata->end() && !zone->second.empty()) return zone->second;
  }
  return node.pod_zone;
}

absl::StatusOr<Metadata> TakePairs(std::string_view& text) {
  Metadata pairs;
  if (!text.ends_with(')')) return pairs;
  const size_t open = text.rfind('(');
  if (open == std::string_view::npos || text.find(')', open) + 1 != text.size()) {
    return Invalid("its last ')' has no '('");
  }
  const std::string_view list = text.substr(open + 1, text.size() - open - 2);
  for (const absl::string_view pair : absl::StrSplit(ToAbsl(list), ',')) {
    const size_t equals = pair.find('=');
    const std::string key(absl::StripAsciiWhitespace(pair.substr(0, equals)));
    if (equals == absl::string_view::npos || key.empty())
      return Invalid(Quote(ToStd(pair)), " is not KEY=VALUE");
    if (!pairs.emplace(key, absl::StripAsciiWhitespace(pair.substr(equals + 1))).second) {
      return Invalid("the key ", Quote(key), " appears twice");
    }
  }
  text = text.substr(0, open);
  return pairs;
}

}  // namespace podreg::internal
