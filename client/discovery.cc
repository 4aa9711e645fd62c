#include "client/discovery.h"

#include <algorithm>
#include <vector>

#include "absl/strings/match.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/http/destination.h"

namespace podreg::internal {
namespace {

bool Holds(const Json& list, std::string_view wanted) {
  return std::ranges::any_of(Items(list), [&](const Json& item) { return Text(item) == wanted; });
}

bool IsCalled(const Json& resource, std::string_view name) {
  if (Text(Member(resource, "name")).find('/') != std::string_view::npos) return false;
  for (const char* key : {"name", "singularName", "kind"}) {
    if (absl::EqualsIgnoreCase(ToAbsl(Text(Member(resource, key))), ToAbsl(name))) return true;
  }
  return Holds(Member(resource, "shortNames"), name);
}

// Resources with only their group and version set, in the order to search them.
absl::StatusOr<std::vector<Resource>> GroupVersions(const GetDocument& get) {
  const absl::StatusOr<std::string> text = get("/apis");
  JsonParser parser;
  const absl::StatusOr<const Json*> parsed = text.ok() ? parser.Parse(*text) : text.status();
  // NotFound is kept for a server that has answered, and lacks the resource.
  if (absl::IsNotFound(parsed.status()) || (parsed.ok() && !Member(**parsed, "groups").IsArray())) {
    return absl::FailedPreconditionError("the server has no discovery document at /apis");
  }
  PODREG_ASSIGN_OR_RETURN(const Json* root, parsed);
  std::vector<Resource> found(1);
  for (const Json& group : Items(Member(*root, "groups"))) {
    const std::string name(Text(Member(group, "name")));
    const std::string preferred(Text(Member(Member(group, "preferredVersion"), "version")));
    found.push_back({.group = name, .version = preferred});
    for (const Json& entry : Items(Member(group, "versions"))) {
      const std::string version(Text(Member(entry, "version")));
      if (version != preferred) found.push_back({.group = name, .version = version});
    }
  }
  return found;
}

}  // namespace

std::string GroupVersionPath(const Resource& resource) {
  if (resource.group.empty()) return "/api/" + UrlEscape(resource.version);
  return Cat("/apis/", UrlEscape(resource.group), "/", UrlEscape(resource.version));
}

absl::StatusOr<Resource> DiscoverResource(std::string_view name, const GetDocument& get) {
  const std::string_view bare = name.substr(0, name.find('.'));
  const std::string_view qualifier = name.substr(std::min(name.size(), bare.size() + 1));
  if (bare.empty()) return Invalid(Quote(name), " is not the name of a resource");
  PODREG_ASSIGN_OR_RETURN(std::vector<Resource> candidates, GroupVersions(get));
  absl::Status outcome = absl::NotFoundError(
      Cat("the server has no resource ", Quote(name), "; kubectl api-resources lists them"));
  JsonParser parser;
  for (Resource& candidate : candidates) {
    if (!qualifier.empty() && qualifier != candidate.group &&
        qualifier != Cat(candidate.version, ".", candidate.group)) {
      continue;
    }
    const absl::StatusOr<std::string> text = get(GroupVersionPath(candidate));
    if (absl::IsCancelled(text.status()) || absl::IsDeadlineExceeded(text.status())) {
      return text.status();
    }
    const auto root = text.ok() ? parser.Parse(*text) : text.status();
    if (!root.ok()) {
      // One broken aggregated API is common, and must not hide the other groups.
      absl::Status cause = Annotate(root.status(), Cat("cannot search ", candidate.group));
      if (absl::IsNotFound(cause)) continue;
      if (!qualifier.empty() || candidate.group.empty()) return cause;
      outcome = absl::Status(outcome.code(), Cat(outcome.message(), "; ", cause.message()));
      continue;
    }
    for (const Json& resource : Items(Member(**root, "resources"))) {
      if (!IsCalled(resource, bare)) continue;
      if (!Holds(Member(resource, "verbs"), "watch")) {
        outcome = Invalid("the resource ", Quote(name), " cannot be watched");
        continue;
      }
      candidate.plural = Text(Member(resource, "name"));
      candidate.kind = Text(Member(resource, "kind"));
      candidate.namespaced = Member(resource, "namespaced").IsTrue();
      return candidate;
    }
  }
  return outcome;
}

}  // namespace podreg::internal
