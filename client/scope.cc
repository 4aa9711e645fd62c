#include "client/scope.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "client/base/status.h"

namespace podreg::internal {

Query Scoped(const Client& client, Query query) {
  if (!query.resource.namespaced) query.namespace_name = kAllNamespaces;
  if (query.namespace_name.empty()) query.namespace_name = client.default_namespace();
  return query;
}

std::vector<std::string> ScopedNamespaces(const Client& client, std::vector<std::string> names) {
  if (names.empty()) names.emplace_back();
  std::ranges::replace(names, std::string(), client.default_namespace());
  const std::set<std::string> distinct(names.begin(), names.end());
  if (distinct.contains(kAllNamespaces)) return {kAllNamespaces};
  return {distinct.begin(), distinct.end()};
}

bool AreSeveral(const std::vector<std::string>& namespaces) {
  return namespaces.size() > 1 || (!namespaces.empty() && namespaces.front() == kAllNamespaces);
}

std::string Describe(const Query& query) {
  const Resource& resource = query.resource;
  std::string what = Cat(resource.plural, resource.group.empty() ? "" : ".", resource.group);
  if (!resource.namespaced) return what;
  if (query.namespace_name == kAllNamespaces) return what + " in all namespaces";
  return Cat(what, " in namespace ", Printable(query.namespace_name));
}

absl::Status CheckName(std::string_view what, std::string_view name) {
  constexpr size_t kMaxNameBytes = 253;
  const auto alphanumeric = [](char c) { return (c >= 'a' && c <= 'z') || (c >= '0' && c <= '9'); };
  const auto allowed = [&](char c) { return alphanumeric(c) || c == '-' || c == '.'; };
  if (!name.empty() && name.size() <= kMaxNameBytes && alphanumeric(name.front()) &&
      alphanumeric(name.back()) && std::ranges::all_of(name, allowed)) {
    return absl::OkStatus();
  }
  return Invalid(Quote(name), " is not a valid ", what,
                 " name: it takes lower-case letters, digits, '-' and '.'");
}

std::string DescribeNamespaces(const std::vector<std::string>& names) {
  if (names.front() == kAllNamespaces) return "in any namespace";
  return Cat("in namespace ", absl::StrJoin(names, " or "));
}

}  // namespace podreg::internal
