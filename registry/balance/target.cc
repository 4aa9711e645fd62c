#include "podreg/registry/target.h"

#include <algorithm>

#include "client/base/status.h"
#include "registry/balance/pairs.h"
#include "registry/format/port.h"
#include "registry/state/snapshot_control.h"

namespace podreg {

using internal::Invalid;
using internal::Quote;

absl::Status Filter::Add(const std::string& key, const std::string& value) {
  const bool is_metadata = key != "version" && key != "namespace";
  if (!is_metadata && value.empty()) return Invalid("the ", key, " is empty");
  std::string& field = key == "version" ? version : namespace_name;
  if (!is_metadata && field.empty()) field = value;
  const std::string& held = is_metadata ? metadata.try_emplace(key, value).first->second : field;
  if (held == value) return absl::OkStatus();
  return Invalid(Quote(key), " cannot be both ", Quote(held), " and ", Quote(value));
}

bool Filter::Matches(const Service& service, const Node& node) const {
  const auto holds = [&](const Metadata::value_type& wanted) {
    const Metadata& source =
        node.metadata.contains(wanted.first) ? node.metadata : service.metadata;
    const auto found = source.find(wanted.first);
    return (found != source.end() && found->second == wanted.second) ||
           (wanted.first == "port" && internal::PortNumber(node.address) == wanted.second);
  };
  return (version.empty() || version == service.version) &&
         (namespace_name.empty() || namespace_name == node.namespace_name) &&
         std::ranges::all_of(metadata, holds);
}

absl::StatusOr<Target> ParseTarget(std::string_view text, Filter filter) {
  const size_t at = text.rfind('@');
  if (at == 0 || text.empty())
    return Invalid("the target ", Quote(text), " is malformed: it names no service");
  if (at == std::string_view::npos) return ParseNameOrTarget(text, std::move(filter));
  if (text.at(at - 1) == ')') {
    return Invalid("the target ", Quote(text),
                   " is malformed: write version=VERSION in the list, and no '@'");
  }
  if (at + 1 < text.size()) {
    PODREG_RETURN_IF_ERROR(
        internal::Annotate(filter.Add("version", std::string(text.substr(at + 1))),
                           internal::Cat("the target ", Quote(text), " is malformed")));
  }
  return Target{.service = std::string(text.substr(0, at)), .filter = std::move(filter)};
}

absl::StatusOr<Target> ParseNameOrTarget(std::string_view text, Filter filter) {
  std::string_view name = text;
  const auto read = [&]() -> absl::Status {
    PODREG_ASSIGN_OR_RETURN(const Metadata pairs, internal::TakePairs(name));
    if (name.empty() && !pairs.empty()) return Invalid("it names no service");
    if (name.ends_with(')') || (name.ends_with(' ') && !pairs.empty())) {
      return Invalid("one list of pairs must follow the name at once");
    }
    for (const auto& [key, value] : pairs) PODREG_RETURN_IF_ERROR(filter.Add(key, value));
    return absl::OkStatus();
  };
  PODREG_RETURN_IF_ERROR(
      internal::Annotate(read(), internal::Cat("the target ", Quote(text), " is malformed")));
  return Target{.service = std::string(name), .filter = std::move(filter)};
}

std::vector<Service> Select(const Snapshot& snapshot, const Filter& filter) {
  std::vector<const internal::Claim*> claims = internal::SnapshotControl::Claims(snapshot);
  std::erase_if(claims, [&](const internal::Claim* claim) { return !Matches(filter, *claim); });
  return internal::ToVersions(claims);
}

}  // namespace podreg
