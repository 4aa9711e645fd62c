// A policy's annotations, as people and their tools write them.
#include <cmath>

#include "absl/strings/str_join.h"
#include "podreg/registry/memory.h"
#include "registry/policy/lists.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

using Shares = decltype(Policy::split);

// Each Service with its annotations, the oldest first.
Policy Stored(const std::vector<std::pair<std::string, Metadata>>& services) {
  const MemoryCluster cluster;
  for (const auto& [name, annotations] : services) {
    for (const auto& [key, value] : annotations) cluster.AnnotateService(name, key, value);
  }
  return Must(Must(cluster.AddPod("p"))->GetPolicy("s"));
}

Policy With(const std::string& key, const std::string& value) {
  return Stored({{"s", {{"podreg/" + key, value}}}});
}

std::string Said(const Policy& policy) { return absl::StrJoin(policy.problems, "\n"); }

TEST_CASE("a policy's values mean the same however they are typed") {
  for (const char* split :
       {"1=90,2=10", " 1 = 90 , 2 = 10 ", "1=90%;2=10%", "1=90\r\n2=10\r\n", "1=90 2=10.0",
        R"("1=90,2=10")", "[1=90 2=10]", "2=10,1=90,", "1=90,2=10,2=10"}) {
    INFO(split);
    CHECK(With("split", split).split == Shares{{"1", 90}, {"2", 10}});
    CHECK(Said(With("split", split)).empty());
  }
  for (const char* list : {"2,3.1", "2, 3.1\n", "2,\f3.1", "[2 3.1]", R"(["2","3.1"])",
                           "\ufeff2\uff0c3.1\u00a0", "\u201c2\u201d,\u200b3.1"})
    CHECK(With("aborted", list).aborted == Policy::Names{"2", "3.1"});
  for (const char* time : {"90", "90s", "1m30s", "89.5s\n", "90s\u00a0"})
    CHECK(With("warmup", time).warmup == 90s);
  CHECK(With("promoted", " '2' ").promoted == "2");
  CHECK(std::isinf(With("max-load", "Off").max_load));
  CHECK(With("max-load", "1.5").max_load == 1.5);
  CHECK(With("zones", "STRICT").zones == ZonePolicy::kStrict);
  CHECK(With("eject", "off").eject_percent == 0);
  CHECK(With("retry-on", "UNAVAILABLE, deadline_exceeded").retry_on ==
        "deadline-exceeded,unavailable");
  CHECK(With("callers", "web, *").callers == Policy::Names{"web", "*"});
  for (const char* key :
       {"split", "aborted", "promoted", "max-load", "zones", "warmup", "retries"}) {
    Policy unset = With(key, " ");
    unset.values.clear();
    CHECK(unset == Policy{.holder = "s"});
  }
}

TEST_CASE("each pair of a split is read alone, and one that cannot be read stands by") {
  for (const char* pair :
       {"2=$(SHARE)", "2=", "2", "2=150", "2=-1", "2=nan", "2:10", "2: 10", "2=10,2=x"}) {
    INFO(pair);
    const Policy policy = With("split", Cat("1=50,", pair, ",3=5"));
    CHECK(policy.split == Shares{{"1", 50}, {"2", std::nullopt}, {"3", 5}});
    CHECK(Contains(Said(policy), R"(version "2" stands by)"));
  }
  CHECK(With("split", "1= 2=10").split == Shares{{"1", std::nullopt}, {"2", std::nullopt}});
  CHECK(With("split", "2=50,2=10").split == Shares{{"2", 10}});
  CHECK(With("split", "2=x,2=0").split == Shares{{"2", 0}});
  CHECK(With("split", "=10").split.empty());
  CHECK(With("split", Repeat("x=y,", 50'000)).problems.size() == 11);
}

TEST_CASE("a value that cannot be read is reported, and leaves the others in force") {
  for (const auto& [key, value] :
       std::vector<std::pair<std::string, std::string>>{{"max-load", "0.5"},
                                                        {"max-load", "300%"},
                                                        {"zones", "yes"},
                                                        {"warmup", "soon"},
                                                        {"warmup", "25h"},
                                                        {"warmup", "-1s"},
                                                        {"promoted", "<no value>"},
                                                        {"port", "grpc,http"},
                                                        {"retries", "x"},
                                                        {"eject", "$(EJECT)"},
                                                        {"retry-on", "all"},
                                                        {"callers", "Shop"}}) {
    INFO(key << ": " << value);
    Policy policy = Stored({{"s", {{"podreg/" + key, value}, {"podreg/aborted", "2"}}}});
    CHECK(Contains(Said(policy), Cat("the policy's ", key, " \"", value, "\"")));
    policy.problems.clear();
    policy.values.clear();
    CHECK(policy == Policy{.holder = "s", .aborted = {"2"}});
  }
  CHECK(With("retries", "9").retries == 4);
  CHECK(With("aborted", "2=true").aborted == Policy::Names{"2"});
}

TEST_CASE("a policy's key counts with other punctuation, and an abort always") {
  for (const char* key : {"podreg/abort", "podreg.aborted", "podreg/Aborted", "podreg.io/aborted",
                          "PODREG_ABORTED"}) {
    INFO(key);
    CHECK(Contains(Said(Stored({{"s", {{key, "2"}}}})), "is read as podreg/aborted"));
    CHECK(Stored({{"s", {{key, "2"}, {"podreg/aborted", "3"}}}}).aborted ==
          Policy::Names{"2", "3"});
  }
  CHECK(Stored({{"s", {{"podreg/maxLoad", "5"}}}}).max_load == 5);
  const Policy both = Stored({{"s", {{"podreg.split", "2=50"}, {"podreg/split", "2=5"}}}});
  CHECK(both.split == Shares{{"2", 5}});
  CHECK(Contains(Said(both), R"("podreg.split", which is ignored)"));
  CHECK(Contains(Said(With("share", "10")), "podreg does not know"));
  CHECK(Stored({{"s", {{"podregistry/split", "2=5"}}}}) == Policy());
}

TEST_CASE("the oldest Service that names the service holds its policy, else the one of its name") {
  const auto naming = [](const char* service, const char* split) {
    return Metadata{{"podreg/service", service}, {"podreg/split", split}};
  };
  const Policy policy = Stored(
      {{"s", {{"podreg/split", "2=1"}}}, {"z", naming(" s ", "2=2")}, {"a", naming("s", "2=3")}});
  CHECK(policy.holder == "z");
  CHECK(policy.split == Shares{{"2", 2}});
  CHECK(Said(policy) ==
        "the policy on Service \"a\" is ignored, as Service \"z\" is older\n"
        "the policy on Service \"s\" is ignored, as Service \"z\" names this service in "
        "podreg/service");
  CHECK(Stored({{"s", naming("other", "2=1")}}) == Policy());
  CHECK(Stored({{"s", naming("", "2=1")}}).holder == "s");
}

TEST_CASE("every version has a spelling in a policy") {
  for (const char* version : {"", "(unversioned)", "1.0 (beta)", "a,b=c;d", "50%", "%41", "[x]",
                              "é", "img:1", "é\u00a0x"}) {
    INFO(version);
    const std::string word = internal::SpellVersion(version);
    CHECK(With("aborted", word).aborted == Policy::Names{version});
    CHECK(With("split", word + "=5").split == Shares{{version, 5}});
  }
  CHECK(internal::SpellVersion("1.2.3-rc.1+b7") == "1.2.3-rc.1+b7");
}

}  // namespace
}  // namespace podreg::test
