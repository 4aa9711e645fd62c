// Which of a Service's endpoints and ports take its calls.
#include "podreg/registry/resolver.h"
#include "podreg/registry/selector.h"
#include "test/cluster/registry/with_slices.h"

namespace podreg::test {
namespace {

TEST_CASE_METHOD(WithSlices, "a Service's calls reach each pod once, on one port", "[services]") {
  const auto called = [&](const std::string& target) {
    const std::string json =
        MustRun(Podreg({"route", target, "--backend", "services", "-o", "json"}));
    Lines addresses;
    for (int i = 0; !JsonAt(json, Cat(i)).empty(); ++i) {
      if (JsonAt(json, Cat(i, "/share")) != "0")
        addresses.push_back(JsonAt(json, Cat(i, "/address")));
    }
    return addresses;
  };
  const auto at_v6 = [](int host, const std::string& pod) {
    return Cat(R"({"addresses":["2001:db8::)", host, "\"]", OnPod(pod), "}");
  };
  Put("v6",
      {.endpoints = {at_v6(1, "both"), at_v6(2, "six")}, .ports = kHttpAndGrpc, .type = "IPv6"});
  const Selector selector = Must(Selector::Create(Open(), "web"));
  const auto picks = [&](const std::set<std::string>& hosts) {
    return Eventually([&] {
      return std::set{Must(selector.Pick()).node().host(), Must(selector.Pick()).node().host(),
                      Must(selector.Pick()).node().host()} == hosts;
    });
  };
  CHECK(picks({"2001:db8::1", "2001:db8::2"}));
  Put("v4", {.endpoints = {At(1, OnPod("both"))}, .ports = kHttpAndGrpc});
  CHECK(picks({"192.0.2.1", "2001:db8::2"}));
  CHECK(called("web") == Lines{"192.0.2.1:90", "[2001:db8::2]:90"});
  CHECK(called("web(family=IPv6,port=http)") == Lines{"[2001:db8::1]:80", "[2001:db8::2]:80"});
  Delete("v4");
  CHECK(picks({"2001:db8::1", "2001:db8::2"}));

  const std::string draining = R"(,"conditions":{"ready":false,"terminating":true,"serving":true})";
  const std::string done = R"(,"conditions":{"ready":false,"terminating":true,"serving":false})";
  Put("v4", {.endpoints = {At(3, draining), At(4, done), At(5, kNotReady)}, .ports = kHttpAndGrpc});
  CHECK(called("web").size() == 2);
  Delete("v6");
  Put("lacking", {.endpoints = {At(6)}});
  CHECK(called("web") == Lines{"192.0.2.3:90"});
  CHECK(picks({"192.0.2.3"}));
  CHECK(Resolve(*Open(), "web").size() == 1);
  Put("v4", {.endpoints = {At(5, kNotReady)}, .ports = kHttpAndGrpc});
  CHECK(Eventually([&] { return !selector.Pick().ok(); }));
}

TEST_CASE_METHOD(WithSlices, "ports that lead to one number hide neither TCP nor gRPC",
                 "[services]") {
  for (const char* ports :
       {R"({"name":"a","port":90},{"name":"b","port":90})",
        R"({"name":"a","port":90,"protocol":"UDP"},{"name":"b","port":90})",
        R"({"name":"a","port":90},{"name":"grpc","port":90},{"name":"metrics","port":91})"}) {
    INFO(ports);
    Put("v4", {.endpoints = {At(1)}, .ports = ports});
    const auto registry = Open();
    CHECK(Must(Must(Selector::Create(registry, "web")).Pick()).node().address == "192.0.2.1:90");
    CHECK(Must(TargetResolver({"web"}).Resolve(*registry)).groups.at(0).endpoints.at(0).port == 90);
    CHECK(Contains(MustRun(Podreg({"route", "web", "--backend", "services"})), "100%"));
  }
}

TEST_CASE_METHOD(WithSlices, "endpoints leaves out a pod that lacks the Service's port",
                 "[services]") {
  cluster.Call("POST", space.Path("services"),
               R"({"metadata":{"name":"web"},"spec":{"ports":[{"name":"http","port":80}]}})");
  Put("lacking", {.endpoints = {At(2)}, .ports = ""});
  const Argv endpoints = Podreg({"endpoints", "web", "-o", "json"});
  const Outcome none = Run(endpoints);
  CHECK(none.out == "[]\n");
  CHECK(Contains(none.err, "check that its pods declare the targetPort"));
  Put("with", {.endpoints = {At(1)}});
  CHECK(MustRun(endpoints) == "[\"192.0.2.1:80\"]\n");
}

}  // namespace
}  // namespace podreg::test
