// Services that hold policies, and pods of the service "s" for them to direct.
#pragma once

#include "client/base/json.h"
#include "podreg/registry/selector.h"
#include "test/cluster/fixture.h"

namespace podreg::test {

// It creates a headless Service if there is none.
inline void AnnotateService(const Space& space, const std::string& name,
                            const Strings& annotations) {
  const std::string metadata = Cat(R"({"metadata":{"name":")", name, R"(","annotations":)",
                                   internal::JsonWriter().Strings(annotations).str(), "}");
  if (space.cluster().Try("PATCH", space.Path("services/" + name), metadata + "}").code == 200)
    return;
  space.cluster().Call("POST", space.Path("services"),
                       metadata + R"(,"spec":{"clusterIP":"None"}})");
}

inline PodSpec OfVersion(const std::string& version, const std::string& ip) {
  return Declaring(
      "s", ip, Cat(R"({"name":"s","version":")", version, R"(","nodes":[{"address":":8080"}]})"));
}

inline std::set<std::string> VersionsPicked(const Selector& selector) {
  std::set<std::string> versions;
  for (int i = 0; i < 100; ++i) versions.insert(Must(selector.Pick()).version());
  return versions;
}

inline bool ComesToPick(const Selector& selector, const std::set<std::string>& versions) {
  return Eventually([&] { return VersionsPicked(selector) == versions; });
}

}  // namespace podreg::test
