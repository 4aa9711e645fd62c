#include "registry/programs/common/filtered.h"

#include "absl/strings/str_join.h"
#include "client/base/status.h"

namespace podreg::program {
namespace {

using internal::Cat;
using internal::Quote;

std::string Describe(const Filter& filter) {
  Metadata pairs = filter.metadata;
  if (!filter.version.empty()) pairs["version"] = filter.version;
  if (!filter.namespace_name.empty()) pairs["namespace"] = filter.namespace_name;
  return internal::Printable(absl::StrJoin(pairs, ",", absl::PairFormatter("=")));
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
  PODREG_ASSIGN_OR_RETURN(Snapshot snapshot, WithHint(registry.GetService(target.service), target));
  if (target.filter != Filter() && Select(snapshot, target.filter).empty())
    return NoneMatches(target);
  return snapshot;
}

absl::StatusOr<Snapshot> WithHint(absl::StatusOr<Snapshot> found, const Target& target) {
  if (!absl::IsNotFound(found.status())) return found;
  return absl::NotFoundError(Cat(found.status().message(), UnclosedFilterHint(target.service)));
}

absl::Status NoneMatches(const Target& target) {
  return absl::NotFoundError(
      Cat("no live node of ", Quote(target.service), " matches ", Describe(target.filter)));
}

std::string UnclosedFilterHint(std::string_view name) {
  const size_t last = name.find_last_of("()");
  if (last == std::string_view::npos || name[last] != '(') return "";
  return "; its '(' is not closed, so it is part of the name and starts no filter";
}

}  // namespace podreg::program
