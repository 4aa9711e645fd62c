// Where a query reaches.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"
#include "podreg/client/client.h"

namespace podreg::internal {

// Spells out the namespace, so that equal queries compare equal.
Query Scoped(const Client& client, Query query);

// Spelled out, sorted and without overlap. None means the client's default.
std::vector<std::string> ScopedNamespaces(const Client& client, std::vector<std::string> names);

// Whether they stand for more than one namespace.
bool AreSeveral(const std::vector<std::string>& namespaces);

// Such as "pods in namespace shop". `query` must be scoped.
std::string Describe(const Query& query);

// Refuses what cannot be the name of a Kubernetes `what`, before it goes into a URL or a selector.
absl::Status CheckName(std::string_view what, std::string_view name);

// Such as "in namespace a or b". There must be one.
std::string DescribeNamespaces(const std::vector<std::string>& names);

}  // namespace podreg::internal
