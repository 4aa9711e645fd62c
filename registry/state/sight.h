// What podregd shows a pod that it confines to its namespace.
#pragma once

#include <set>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "podreg/registry/policy.h"

namespace podreg::internal {

// The rule. `policy` is that of a service in `namespace_name`, and may be null.
bool IsShownTo(std::string_view caller_namespace, std::string_view namespace_name,
               const Policy* policy);

// The same for every service, whether or not it exists. An empty `service` stands for all.
absl::Status NotShownTo(std::string_view caller_namespace, std::string_view namespace_name,
                        std::string_view service);

// To append to a NotFound that a hidden service would give too.
std::string HiddenServiceHint(std::string_view caller_namespace);

// As podregd tells it to a reader, so that the reader can say why it lacks a service.
struct Sight {
  std::string home;
  // The services of other namespaces that it is shown: a namespace and a name.
  std::set<std::pair<std::string, std::string>> opened{};

  // NotShownTo if it is shown nothing of `service` in any of `namespaces`, of which none means all.
  absl::Status Check(std::span<const std::string> namespaces, std::string_view service) const;

  bool operator==(const Sight&) const = default;
};

}  // namespace podreg::internal
