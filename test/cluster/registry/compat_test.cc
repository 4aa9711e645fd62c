// What each release stored on pods opens whole.
#include "registry/programs/text/service_file.h"
#include "test/cluster/fixture.h"

namespace podreg::test {
namespace {

TEST_CASE_METHOD(InCluster, "entries that release 0.1 stored open whole", "[registry]") {
  const std::string stored = ReadFile(SourcePath("test/compat/stored_0_1.json"));
  space.AddPod("pod-a", {.ip = "127.0.0.2"});
  cluster.Call("PATCH", space.Path("pods/pod-a"),
               Cat(R"({"metadata":)", JsonAt(stored, "metadata"), "}"));
  std::vector<Service> expected = Must(cli::ParseServiceFile(JsonAt(stored, "services")));
  for (Service& service : expected) {
    for (Node& node : service.nodes)
      std::tie(node.pod, node.namespace_name) = std::pair("pod-a", space.name());
  }
  RegistryOptions options = space.Options();
  options.dialects = {GENERATE(Dialect::kMicroMu, Dialect::kGoMicro)};
  const auto registry = Must(OpenRegistry("kubernetes", options));
  REQUIRE(expected.size() == 2);
  CHECK(Must(registry->ListServices()) == expected);
  // The first was announced, so its stamp still fences it.
  space.SetRestarts("pod-a", 1);
  CHECK(Eventually([&] { return Must(registry->ListServices()) == std::vector{expected[1]}; }));
}

TEST_CASE_METHOD(InCluster,
                 "what is written today is what release 0.1 stored, but for our own member",
                 "[registry]") {
  const std::string stored = ReadFile(SourcePath("test/compat/stored_0_1.json"));
  space.AddPod("pod-a", {.ip = "127.0.0.2"});
  space.SetContainer("pod-a", "one", 3);
  RegistryOptions options = space.Options("pod-a");
  options.dialects = {Dialect::kMicroMu, Dialect::kGoMicro};
  const std::string old = JsonAt(stored, "metadata/annotations/micro.mu~1service-orders");
  const Service orders = Must(cli::ParseServiceFile(old)).at(0);
  const Announcement announcement =
      Must(Must(OpenRegistry("kubernetes", options))->Announce(orders));
  for (const auto& [key, text] : space.Annotations("pod-a")) {
    CHECK(text.substr(0, text.find(R"(,"podreg")")) == old.substr(0, old.find(R"(,"podreg")")));
    // This is all that release 0.1 fences by.
    CHECK(JsonAt(text, "podreg/restarts") == "3");
  }

  // It takes a count for a stamp, so an entry that is only registered must have none.
  Must(space.Open("pod-a")->Register({.name = "s", .nodes = {{"n", ":1"}}}));
  CHECK(space.Annotations("pod-a").at("micro.mu/service-s") ==
        Cat(R"({"name":"s","version":"","metadata":{},"endpoints":[],"nodes":[{"id":"n-pod-a.)",
            space.name(),
            R"(","address":"127.0.0.2:1","metadata":{}}],"podreg":{"wildcards":"*"}})"));
}

TEST_CASE_METHOD(InCluster, "entries that release 0.2 stored open whole", "[registry]") {
  const auto [dialect, kind] =
      GENERATE(std::pair(Dialect::kMicroMu, "go-micro"), std::pair(Dialect::kGoMicro, "go-micro"),
               std::pair(Dialect::kKratos, "kratos"));
  const std::string stored = JsonAt(ReadFile(SourcePath("test/compat/stored_0_2.json")), kind);
  cluster.Call("POST", space.Path("pods"), JsonAt(stored, "pod"));
  cluster.Call("PATCH", space.Path("pods/pod-a/status"), JsonAt(stored, "pod"));
  std::vector<Service> expected = Must(cli::ParseServiceFile(JsonAt(stored, "services")));
  for (Node& node : expected.at(0).nodes)
    std::tie(node.pod, node.namespace_name, node.pod_zone) = std::tuple("pod-a", space.name(), "a");
  RegistryOptions options = space.Options();
  options.dialects = {dialect};
  const auto registry = Must(OpenRegistry("kubernetes", options));
  CHECK(Must(registry->ListServices()) == expected);
  const auto lists = [&](const std::vector<Service>& services) {
    return Eventually([&] { return Must(registry->ListServices()) == services; });
  };

  space.StartPod("pod-a", "127.0.0.9");
  for (Node& node : expected[0].nodes) {
    if (node.host() != "db.invalid") node.address = Cat("127.0.0.9:", node.port());
  }
  CHECK(lists(expected));

  // The restart count stays, so only the stored digest of the container ids can fence it.
  space.SetContainer("pod-a", "another", 1);
  CHECK(lists({}));
}

}  // namespace
}  // namespace podreg::test
