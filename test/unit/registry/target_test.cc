// Targets: how they are read, what they select, and the addresses that they resolve to.
#include "podreg/registry/resolver.h"
#include "test/unit/registry/fleets.h"

namespace podreg::test {
namespace {

TEST_CASE("a target is a name, with a version after its last @ or a list of pairs") {
  const std::map<std::string, Target> rows{
      {"echo", {"echo"}},
      {"echo@1.2", {"echo", {.version = "1.2"}}},
      {"a@b@1", {"a@b", {.version = "1"}}},
      {"a@b@", {"a@b"}},
      {"echo@1(beta)", {"echo", {.version = "1(beta)"}}},
      {"echo(version=2)", {"echo", {.version = "2"}}},
      {"a.b(version=2,namespace=shop,port=grpc)", {"a.b", {"2", "shop", {{"port", "grpc"}}}}},
      {"echo( a = 1 , b=2 )", {"echo", {.metadata = {{"a", "1"}, {"b", "2"}}}}},
      {"echo(a=,b=c=d)", {"echo", {.metadata = {{"a", ""}, {"b", "c=d"}}}}},
      {"f(x)y", {"f(x)y"}},
      {"f(x)y(a=1)", {"f(x)y", {.metadata = {{"a", "1"}}}}},
      {"echo(version=2", {"echo(version=2"}}};
  for (const auto& [text, target] : rows) {
    INFO(text);
    CHECK(Must(ParseTarget(text)) == target);
  }
}

TEST_CASE("a malformed target is refused, and the message names the fault") {
  const std::map<std::string, std::string> rows{
      {"", "it names no service"},
      {"@1", "it names no service"},
      {"(version=1)", "it names no service"},
      {"echo)", "its last ')' has no '('"},
      {"echo(a=1))", "its last ')' has no '('"},
      {"echo(a=(1))", "its last ')' has no '('"},
      {"echo()", R"("" is not KEY=VALUE)"},
      {"echo(port=grpc)@2", "write version=VERSION in the list, and no '@'"},
      {"echo(v2)", R"("v2" is not KEY=VALUE)"},
      {"echo(=2)", R"("=2" is not KEY=VALUE)"},
      {"echo(a=1,)", R"("" is not KEY=VALUE)"},
      {"echo(a=1,a=1)", R"(the key "a" appears twice)"},
      {"echo(version=)", "the version is empty"},
      {"echo(namespace=)", "the namespace is empty"},
      {"echo(a=1)(b=2)", "one list of pairs must follow the name at once"},
      {"echo (a=1)", "one list of pairs must follow the name at once"}};
  for (const auto& [text, fault] : rows) {
    CHECK(Fails(ParseTarget(text), Code::kInvalidArgument,
                Cat("the target \"", text, "\" is malformed: ", fault)));
  }
}

TEST_CASE("where a name is expected, @ is part of it, and the pairs join those of the filter") {
  CHECK(Must(ParseNameOrTarget("a@b")) == Target{"a@b"});
  CHECK(Must(ParseNameOrTarget("a@b(version=1,k=v)", {.version = "1", .namespace_name = "n"})) ==
        Target{"a@b", {"1", "n", {{"k", "v"}}}});
  CHECK(Fails(ParseNameOrTarget("s(version=2)", {.version = "1"}), Code::kInvalidArgument,
              R"("version" cannot be both "1" and "2")"));
  CHECK(Fails(ParseNameOrTarget("s(k=b)", {.metadata = {{"k", "a"}}}), Code::kInvalidArgument,
              R"("k" cannot be both "a" and "b")"));
}

TEST_CASE("a filter matches a node's metadata, else its version's") {
  std::vector fleet{Version("1", {{"port", "grpc"}}, {{"a", {}}, {"b", {{"port", "admin"}}}}),
                    Version("2", {}, {{"c", {{"port", "grpc"}}}, {"d", {}}})};
  fleet[1].nodes[1].namespace_name = "shop";
  const auto select = [&](const std::string& target) {
    return NodeLines(Select(Snapshot(fleet), Must(ParseTarget(target)).filter));
  };
  CHECK(select("s").size() == 4);
  CHECK(select("s(port=grpc)") == Lines{"s@1 a=a:1", "s@2 c=c:1"});
  CHECK(select("s(port=grpc,version=2)") == Lines{"s@2 c=c:1"});
  CHECK(select("s(namespace=shop)") == Lines{"s@2 d=d:1"});
  CHECK(Select(Snapshot(fleet), {.metadata = {{"port", ""}}}).empty());
}

Lines Endpoints(const Resolution& resolution) {
  Lines lines;
  for (const EndpointGroup& group : resolution.groups) {
    for (const IpEndpoint& one : group.endpoints) {
      lines.push_back(Cat(group.version.value_or("others"), " ", one.ip, " ", one.port, " weight ",
                          one.weight, " priority ", one.priority, " share ", one.share));
    }
  }
  return lines;
}

TEST_CASE("a resolver plans over distinct IP addresses, and reports each problem once") {
  const LogCapture log;
  FixedFleet registry(
      {{.version = "1",
        .metadata = {{"zone", "x"}, {"podreg.retries", "2"}, {"podreg.eject", "often"}},
        .nodes = {{"a", "[0::1]:2", {{"weight", "3"}}},
                  {"b", "[::1]:2"},
                  {"c", "127.0.0.2:1"},
                  {"d", "127.0.0.1:1", {{"zone", "y"}}}}},
       {.version = "2", .metadata = {{"podreg.share", "20"}}, .nodes = {{"e", "127.0.0.3:1"}}},
       {.version = "3", .metadata = {{"podreg.share", "0"}}, .nodes = {{"f", "127.0.0.4:1"}}},
       {.version = "4", .metadata = {{"podreg.share", "50"}}, .nodes = {{"g", "host:1"}}}});
  TargetResolver resolver({"s"}, "x");
  CHECK(Endpoints(Must(resolver.Resolve(registry))) ==
        Lines{"2 127.0.0.3 1 weight 1 priority 0 share 0.2",
              "others 127.0.0.1 1 weight 1 priority 1 share 0",
              "others 127.0.0.2 1 weight 1 priority 0 share 0.2",
              "others ::1 2 weight 3 priority 0 share 0.6"});
  CHECK(Must(resolver.Resolve(registry)).policy == CallPolicy{.retries = 2});
  CHECK(log.Count("leaving out node \"g\"") == 1);
  CHECK(log.Count("podreg.eject \"often\"") == 1);
}

TEST_CASE("a resolver gives no groups when no node is live, and passes any other error on") {
  FixedFleet registry({{.version = "1", .nodes = {{"a", "127.0.0.1:1"}}}});
  CHECK(Must(TargetResolver({"s", {.version = "2"}}).Resolve(registry)).groups.empty());
  TargetResolver resolver({"s"});
  registry.snapshot = absl::NotFoundError("none");
  CHECK(Must(resolver.Resolve(registry)).groups.empty());
  registry.snapshot = absl::UnavailableError("down");
  CHECK(Fails(resolver.Resolve(registry), Code::kUnavailable, "down"));
}

}  // namespace
}  // namespace podreg::test
