// A pod to announce on, and a watch on it.
#pragma once

#include "test/cluster/fixture.h"

namespace podreg::test {

struct Announcing : InCluster {
  Announcing() { space.AddPod("p"); }

  Argv RunScript(const std::string& script, const std::string& drain = "2s") const {
    return Podreg({"run", "s", "--version", "1", "--address", ":8080", "--pod", "p", "--drain",
                   drain, "--", "sh", "-c", script});
  }

  std::string Stamp() const {
    return JsonAt(space.Annotations("p").at("micro.mu/service-s"), "podreg/restarts");
  }

  std::shared_ptr<Registry> reader = space.Open();
  Watcher watch = Must(reader->Watch({.service = "s"}));
  std::string created = "create s@1 " + NodeOf("p");
  std::string deleted = "delete s@1 " + NodeOf("p");
};

}  // namespace podreg::test
