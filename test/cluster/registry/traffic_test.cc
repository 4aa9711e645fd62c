// What readers make of cordons, zone labels, namespaces and pods that disagree.
#include "podreg/registry/follow.h"
#include "podreg/registry/plan.h"
#include "test/cluster/registry/announcing.h"

namespace podreg::test {
namespace {

// A pod that declares one node of the service "s". `metadata` is JSON, without the braces.
PodSpec Serving(const std::string& version, const std::string& metadata, const std::string& id = "",
                const std::string& address = ":8080") {
  return Declaring("s", "127.0.0.1",
                   Cat(R"({"name":"s","version":")", version, R"(","metadata":{)", metadata,
                       R"(},"nodes":[{"id":")", id, R"(","address":")", address, R"("}]})"));
}

Lines Explained(Registry& registry, const std::string& name = "s") {
  Lines lines;
  for (const Explanation& entry : Must(registry.Explain(name)))
    lines.push_back(Cat(entry.pod, entry.live ? " live: " : " not live: ", entry.reason));
  return lines;
}

// "VERSION ADDRESS SHARE" for each node of the plan.
Lines Planned(Registry& registry, const PlanOptions& options) {
  const Plan plan = MakePlan(Must(registry.GetService("s")), options);
  Lines lines;
  for (const PlanGroup& group : plan.groups) {
    for (const PlannedNode& one : group.nodes)
      lines.push_back(Cat(one.version->version, " ", one.node->address, " ", one.share));
  }
  return lines;
}

// `change` is "KEY=VALUE", or "KEY-" to remove one.
void Edit(const Space& space, const std::string& verb, const std::string& change) {
  space.cluster().Kubectl({"-n", space.name(), verb, "--overwrite", "pod", "p", change});
}

TEST_CASE_METHOD(Announcing, "a cordon is a delete with a reason, and lifting it is a create",
                 "[registry]") {
  const std::string key = GENERATE("podreg/cordon", "cordon.podreg/s");
  const auto writer = space.Open("p");
  Must(writer->Register({.name = "s", .version = "1", .nodes = {{.address = ":8080"}}}));
  Must(writer->Register({.name = "t", .nodes = {{.address = ":8081"}}}));
  CHECK(NextLine(watch) == created);

  space.Annotate("p", key, "leaks memory");
  CHECK(NextLine(watch) == deleted);
  CHECK(Fails(reader->GetService("s"), Code::kNotFound));
  CHECK(Explained(*reader) == Lines{"p not live: it is cordoned: leaks memory"});
  const auto fresh = space.Open();
  CHECK(Explained(*fresh, "").at(0) == "p not live: it is cordoned: leaks memory");
  CHECK(Resolve(*fresh, "t").empty() == (key == "podreg/cordon"));

  Edit(space, "annotate", key + "-");
  CHECK(NextLine(watch) == created);
  space.Annotate("p", key, "again");
  CHECK(NextLine(watch) == deleted);
  space.Annotate("p", key, "");
  CHECK(NextLine(watch) == created);
  CHECK(Explained(*reader) == Lines{"p live: Running and Ready"});
}

TEST_CASE_METHOD(Announcing, "an announcement leaves a cordon alone, and include_cordoned sees it",
                 "[registry]") {
  const std::string key = GENERATE("podreg/cordon", "cordon.podreg/s");
  RegistryOptions options = space.Options();
  options.include_cordoned = true;
  const auto scraper = Must(OpenRegistry("kubernetes", options));
  const Watcher scraped = Must(scraper->Watch({.service = "s"}));
  Service service{.name = "s", .version = "1", .nodes = {{.address = ":8080"}}};
  Announcement announcement = Must(space.Open("p")->Announce(service));
  CHECK(NextLine(watch) == created);
  CHECK(NextLine(scraped) == created);
  space.Annotate("p", key, "sick");
  CHECK(NextLine(watch) == deleted);

  service.metadata["weight"] = "2";
  Must(announcement.Update(service));
  CHECK(NextLine(scraped) == "update s@1 " + NodeOf("p"));
  CHECK(Explained(*scraper) == Lines{"p live: Running and Ready"});
  Must(announcement.Withdraw());
  CHECK(space.Annotations("p") == Strings{{key, "sick"}});

  const Announcement again = Must(space.Open("p")->Announce(service));
  space.AddPod("marker", Declaring("s"));
  CHECK(NextLine(watch) == "create s@1 " + NodeOf("marker"));
  space.SetReady("p", false);
  CHECK(Explained(*reader).at(1) == "p not live: it is cordoned: sick; the pod is not Ready");
}

TEST_CASE_METHOD(InCluster, "a pod's zone label reaches the plan, and a new one is an update",
                 "[registry]") {
  PodSpec near = Declaring("s", "127.0.0.2");
  near.labels["topology.kubernetes.io/zone"] = "a";
  space.AddPod("p", near);
  PodSpec far = Declaring("s", "127.0.0.3");
  far.labels["topology.kubernetes.io/zone"] = "b";
  space.AddPod("q", far);
  const auto reader = space.Open();
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  CHECK(Planned(*reader, {.zone = "a"}) == Lines{"1 127.0.0.2:8080 1", "1 127.0.0.3:8080 0"});

  Edit(space, "label", "topology.kubernetes.io/zone=b");
  const Result result = Must(watch.Next(Soon()));
  CHECK(result.action == Action::kUpdate);
  CHECK(result.service.nodes.at(0).pod_zone == "b");
  CHECK(Planned(*reader, {.zone = "a"}) == Lines{"1 127.0.0.2:8080 0.5", "1 127.0.0.3:8080 0.5"});
}

TEST_CASE_METHOD(InCluster, "another namespace can neither hide a node nor set a share",
                 "[registry]") {
  // Its name sorts after that of `space`, so it would lose if the two competed.
  const Space shop(cluster, space.name() + "-shop");
  space.Grant("", "pods", R"(["list","watch"])", "", true);
  space.AddPod("p", Serving("2", R"("podreg.share":"100")", "n", "127.0.0.2:1"));
  shop.AddPod("old", Serving("1", "", "o", "127.0.0.3:1"));
  RegistryOptions options = space.Options();
  options.namespaces = {space.name(), shop.name()};
  const auto reader = Must(OpenRegistry("kubernetes", options));
  const PlanOptions in_shop{.filter = {.namespace_name = shop.name()}};
  Recorder<Lines> plans;
  const Subscription following = Must(
      Follow(reader, "s", [&](const auto& /*changed*/) { plans.Add(Planned(*reader, in_shop)); }));
  const auto comes = [&](const Lines& plan) {
    return Eventually([&] { return plans.EndsWith(plan); });
  };
  CHECK(comes({"1 127.0.0.3:1 1"}));

  shop.AddPod("p", Serving("2", R"("podreg.share":"10")", "n", "127.0.0.4:1"));
  CHECK(comes({"2 127.0.0.4:1 0.1", "1 127.0.0.3:1 0.9"}));
  CHECK(Planned(*reader, {}) == Lines{"2 127.0.0.2:1 1"});
  shop.DeletePod("p");
  CHECK(comes({"1 127.0.0.3:1 1"}));
}

TEST_CASE_METHOD(InCluster, "pods that announce one id are explained, and logged once",
                 "[registry]") {
  const LogCapture log;
  const auto reader = space.Open();
  const Watcher watch = Must(reader->Watch({.service = "s"}));
  space.AddPod("a", Serving("1", "", "n", "127.0.0.2:1"));
  space.AddPod("b", Serving("1", "", "n", "127.0.0.3:1"));
  space.AddPod("c", Serving("1", "", "n", "127.0.0.4:1"));
  const auto hidden = [&](const std::string& pod, const std::string& by) {
    return Cat(pod, " not live: Running and Ready; its node \"n\" is hidden by pod ", space.name(),
               "/", by, ", which announces the same id");
  };
  CHECK(Explained(*reader) ==
        Lines{"a live: Running and Ready", hidden("b", "a"), hidden("c", "a")});

  space.DeletePod("a");
  CHECK(NextLine(watch) == "create s@1 n=127.0.0.2:1");
  CHECK(NextLine(watch) == "update s@1 n=127.0.0.3:1");
  CHECK(Explained(*reader) == Lines{"b live: Running and Ready", hidden("c", "b")});
  CHECK(log.Count("announce the node \"n\" at different addresses") == 1);
}

TEST_CASE_METHOD(InCluster, "pods that announce one id at one address hide nothing", "[registry]") {
  const LogCapture log;
  for (const char* pod : {"a", "b"}) space.AddPod(pod, Serving("1", "", "n", "127.0.0.2:1"));
  const auto reader = space.Open();
  CHECK(Resolve(*reader, "s").size() == 1);
  CHECK(Explained(*reader) == Lines{"a live: Running and Ready", "b live: Running and Ready"});
  CHECK(log.Count("announce the node") == 0);
}

TEST_CASE_METHOD(InCluster, "Explain shows values that make no sense, and pods that disagree",
                 "[registry]") {
  space.AddPod("a", Serving("2", R"("podreg.share":"10")"));
  space.AddPod("b", Serving("2", R"("podreg.share":"50")"));
  space.AddPod("c", Serving("2", ""));
  space.AddPod("d", Serving("1", R"("podreg.retries":"9")"));
  // The plan leaves it out, and its share with it.
  space.AddPod("e", Serving("2", R"("podreg.share":"5","weight":"0")"));
  const auto reader = space.Open();
  const Lines expected{
      "a live: Running and Ready",
      Cat("b live: Running and Ready; its podreg.share is 50, but the smallest of its version ",
          "counts: 10, of pod ", space.name(), "/a"),
      "c live: Running and Ready",
      Cat("d live: Running and Ready; version \"1\" has the podreg.retries \"9\", ",
          "which is not a whole number from 0 to 4; it counts as 4"),
      "e live: Running and Ready"};
  CHECK(Explained(*reader) == expected);
  CHECK(Explained(*reader, "") == expected);
  // The pod that states no share is among the others.
  CHECK(Planned(*reader, {}) == Lines{"2 127.0.0.1:8080 0.05", "2 127.0.0.1:8080 0.05",
                                      "1 127.0.0.1:8080 0.45", "2 127.0.0.1:8080 0.45"});
}

}  // namespace
}  // namespace podreg::test
