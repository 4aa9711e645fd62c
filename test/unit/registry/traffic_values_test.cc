// Keys and values as people type them, and as charts render them.
#include "test/unit/registry/played_pods.h"

namespace podreg::test {
namespace {

struct Typed {
  std::string key;
  std::string value;
  // Of the calls, beside one stable pod. Negative for a node at 0, which does not even stand by.
  double part;
  // Empty if nothing is wrong.
  std::string problem{};
};

void CheckCanary(const Typed& typed, const Pods& canary) {
  INFO(typed.key << "=" << typed.value);
  PlayedPods pods({{"stable"}, canary});
  CHECK(std::abs(pods.Calls()["canary"] - std::max(typed.part, 0.0)) < 1e-9);
  const Lines problems = pods.PlanFor().problems;
  REQUIRE(problems.size() == (typed.problem.empty() ? 0 : 1));
  if (!problems.empty()) {
    CHECK(Contains(problems[0], typed.problem));
    CHECK(Contains(Must(pods.registry->Explain("")).at(0).reason, problems[0]));
  }
  pods.Put({"stable", 1, "1", {}, Health::kFailsProbe});
  CHECK(pods.Calls().empty() == (typed.part < 0));
}

void CheckTyped(const std::vector<Typed>& rows) {
  for (const Typed& typed : rows)
    CheckCanary(typed, {"canary", 1, "2", {{typed.key, typed.value}}});
}

CallPolicy PolicyOf(const Metadata& metadata, size_t problems) {
  const Plan plan = MakePlan(Snapshot({Version("1", metadata, {{"a", {}}})}));
  CHECK(plan.problems.size() == problems);
  return plan.policy;
}

TEST_CASE("a share is read as it is meant, or else its nodes stand by") {
  std::vector<Typed> rows;
  for (const char* five : {"5", "5%", " 5 % ", "5.0", "+5", "05", "5\n"})
    rows.push_back({"podreg.share", five, .05});
  for (const char* zero : {"0", "0%", "-0", "0.0"}) rows.push_back({"podreg.share", zero, -1});
  for (const char* bad : {"$(SHARE)", "<no value>", "", "%", "150", "100.5", "-1", "nan", "1e999",
                          "0,5", "five", "1/20"}) {
    rows.push_back({"podreg.share", bad, 0, "is not a number from 0 to 100; its nodes stand by"});
  }
  CheckTyped(rows);
  CHECK(PlayedPods({{"stable"}, {"canary", 1, "2", Sharing("150")}}).Why("canary") ==
        "its share cannot be read; it stands by");
}

TEST_CASE("a key that is nearly the share's never means no share") {
  std::vector<Typed> rows;
  for (const char* key : {"podreg/share", "podreg_share", "PODREG_SHARE", "podreg-share",
                          "podregShare", "podreg.share "}) {
    rows.push_back({key, "5", .05, "is read as podreg.share"});
  }
  for (const char* key : {"podreg.shar", "podreg.shares", "podreg.shrae", "podrg.share",
                          "prodreg.share", "podreg.io/share"}) {
    rows.push_back({key, "5", 0, "looks like podreg.share"});
    rows.push_back({key, "0", -1, "looks like podreg.share"});
  }
  for (const char* key : {"podreg.weight", "podreg.retry", "podreg/colour"})
    rows.push_back({key, "5", .5, "podreg does not know"});
  for (const char* key : {"share", "shard", "product.share", "podcast"})
    rows.push_back({key, "5", .5});
  CheckTyped(rows);
  CheckCanary({"beside the right one", "", .1, "looks like"},
              {"canary", 1, "2", {{"podreg.share", "10"}, {"podreg.shard", "3"}}});
  CheckCanary({"a rollback beside it", "", -1, "counts as the share 0"},
              {"canary", 1, "2", {{"podreg.share", "10"}, {"podreg.shar", "0"}}});
}

TEST_CASE("a share counts wherever on its pod it is put") {
  const Typed on_pod{"podreg/share", "5", .05, R"(pod "canary-0" has the key "podreg/share")"};
  CheckCanary(on_pod, {.name = "canary", .annotations = {{"podreg/share", "5"}}});
  for (const char* key : {"PODREG_SHARE", "podrg.share"}) {
    CheckCanary({key, "0", -1, key}, {.name = "canary", .annotations = {{key, "0"}}});
  }
  for (const char* nodes :
       {R"([{"address":":80","podreg.share":5}])", R"([{"address":":80"}],"podreg.share":5)",
        R"([{"address":":80"}],"podreg":{"share":5})"}) {
    CheckCanary({"in the entry", nodes, .05}, {.name = "canary", .nodes = nodes});
  }
  CheckCanary({"a label", "", .05}, {.name = "canary", .labels = Sharing("5")});
  CheckCanary({"a node", "", .05},
              {.name = "canary", .nodes = R"([{"address":":80","metadata":{"podreg.share":5}}])"});
  CheckCanary({"the smallest", "", -1},
              {.name = "canary", .metadata = Sharing("50"), .annotations = Sharing("0")});
}

TEST_CASE("a weight that makes no sense is named, and counts as absent") {
  std::vector<Typed> rows{{"weight", "300%", 300. / 301}};
  for (const char* bad : {"", "heavy", "-1", "1000001", "nan", "inf", "1,5"}) {
    rows.push_back({"weight", bad, .5, "is not a number from 0 to 1000000; it is ignored"});
  }
  CheckTyped(rows);
}

TEST_CASE("retries and ejection take as much of a value as is allowed") {
  CHECK(PolicyOf({{"podreg.retries", "20"}}, 1) == CallPolicy{.retries = 4});
  CHECK(PolicyOf({{"podreg.retries", "1.5"}}, 1) == CallPolicy{.retries = 2});
  CHECK(PolicyOf({{"podreg/retries", "3"}}, 1) == CallPolicy{.retries = 3});
  CHECK(PolicyOf({{"podreg.retries", "many"}, {"podreg.eject", "-1"}}, 2) == CallPolicy());
  CHECK(PolicyOf({{"podreg.eject", "50%"}}, 0) == CallPolicy{.eject_percent = 50});
  CHECK(PolicyOf({{"podreg.eject", "150"}}, 1) == CallPolicy{.eject_percent = 100});
  for (const char* off : {"0", "off", " False", "none"})
    CHECK(PolicyOf({{"podreg.eject", off}}, 0) == CallPolicy{.eject_percent = 0});
  CHECK(PolicyOf({{"podreg.retry-on", "connect-failure,refused-stream,internal, cancelled"}}, 1)
            .retry_on == "cancelled,internal");
  CHECK(PolicyOf({{"podreg.retry_on", "Canceled;INTERNAL"}}, 1).retry_on == "cancelled,internal");
  for (const char* none : {"", ",", "5xx"})
    CHECK(PolicyOf({{"podreg.retry-on", none}}, 1) == CallPolicy());
}

TEST_CASE("a cordon that says no is none") {
  const auto is_called = [](const Metadata& annotations) {
    return !PlayedPods({{.name = "p", .annotations = annotations}}).Calls().empty();
  };
  for (const char* key : {"podreg/cordon", "cordon.podreg/s"}) {
    for (const char* no : {"false", "False", "\"false\"", "no", "off", "0", "", " ", "null",
                           "<no value>", "$(CORDON)", "${CORDON}"}) {
      INFO(key << ": " << no);
      CHECK(is_called({{key, no}}));
    }
    for (const char* yes : {"true", "1", "no memory", "false alarms"})
      CHECK_FALSE(is_called({{key, yes}}));
  }
  CHECK_FALSE(is_called({{"podreg/cordon", "true"}, {"cordon.podreg/s", "false"}}));
}

}  // namespace
}  // namespace podreg::test
