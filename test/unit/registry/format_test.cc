#include "absl/strings/str_replace.h"
#include "registry/dialects/go_micro.h"
#include "registry/format/encode.h"
#include "registry/format/node.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

absl::StatusOr<internal::Record> Read(std::string_view text) {
  internal::RecordDecoder decoder;
  const auto record = internal::ReadAnnotation("s", text, decoder);
  if (!record.ok()) return record.status();
  return (*record)->ToRecord();
}

TEST_CASE("an annotation is read as Go's decoder reads it") {
  const Service expected{.name = "s", .metadata = {{"k", ""}}, .nodes = {{"n", "h:1"}}};
  CHECK(Must(Read(R"({"NODES":[null,{"Address":"h:1","ID":"n","x":[1]}],"other":{},"Version":null,
                     "metadata":{"k":null},"endpoints":null,"name":"first","nAme":"s"})"))
            .service == expected);
  CHECK(
      Must(
          Read(
              R"({"name":"s","version":"\ud83d\ude00 \udc00 \ud800 \\ud800","nodes":[{"address":"h:1"}]})"))
          .service.version == "😀 \uFFFD \uFFFD \\ud800");
}

TEST_CASE("a pod's entries are found in every dialect") {
  const Object pod(
      {.labels = {{"kratos-service-app", "k"}},
       .annotations = {
           {"micro.mu/service-a_b", "{}"}, {"go.micro/g", "{}"}, {"go.micro/left", ""}}});
  for (const char* name : {"k", "a/b", "g"}) CHECK(internal::HasEntry(pod, name));
  for (const char* name : {"left", "other"}) CHECK_FALSE(internal::HasEntry(pod, name));
}

TEST_CASE("metadata is read in any order, and a key's last value counts") {
  CHECK(Must(Read(R"({"name":"s","metadata":{"b":"1","":"2","b":"3"},"metadata":{"a":"4"},
                     "nodes":[{"address":"h:1"}]})"))
            .service.metadata == Metadata{{"", "2"}, {"a", "4"}, {"b", "3"}});
}

TEST_CASE("endpoints that someone holds are shared, and the outcome is that of a fresh decoder") {
  const std::string list = R"([{"name":"a]\"[","request":{"values":[{"name":"v"}]}}])";
  internal::RecordDecoder decoder;
  const auto held = Must(decoder.Decode(Cat(R"({"endpoints":)", list, "}")))->endpoints;
  REQUIRE(held->list.at(0).name == R"(a]"[)");
  CHECK(Must(decoder.Decode(Cat(R"({"metadata":{"endpoints":"x"},"endpoints":)", list, "}")))
            ->endpoints == held);

  const auto outcome = [](const absl::StatusOr<internal::PackedRecord*>& record) {
    return record.ok() ? internal::EncodeRecord((*record)->ToRecord()) : record.status().ToString();
  };
  for (const char* pattern : {
           R"({"name":"s","podreg":{"restarts":1},"endpoints":@,"nodes":[{"id":"1"},{"id":"2"}]})",
           R"({"nodes":[{"address":"h:1","metadata":{"k":"v"}}],"other":{"endpoints":@}})",
           R"({"nodes":[{"endpoints":@}],"endpoints":[{"name":"real"}]})",
           R"({"x\"endpoints":@})",
           R"({"endpoints":@,"Endpoints":[{"name":"last"}]})",
           R"({"Endpoints":[{"name":"first"}],"endpoints":@})",
           R"({"endpoints":@,"endpoints":null})",
           R"({"endpoints":[{"endpoints":@}]})",
           R"({"metadata":{"endpoints":@}})",
           R"({"endpoints":@,})",
           R"({"name":"endpoints":@})",
           R"({"endpoints":@)",
           R"({"endpoints":["\)",
           R"({"endpoints":)",
       }) {
    const std::string text = absl::StrReplaceAll(pattern, {{"@", list}});
    INFO(text);
    internal::RecordDecoder fresh;
    CHECK(outcome(decoder.Decode(text)) == outcome(fresh.Decode(text)));
  }
}

TEST_CASE("an old node's integer port is joined to its address") {
  const auto nodes = Must(Read(R"({"name":"s","nodes":[{"address":"h","port":1},
      {"address":"fd00::1","port":2},{"port":3},{"address":"h:4","port":0}]})"))
                         .service.nodes;
  CHECK(nodes == std::vector<Node>{{"", "h:1"}, {"", "[fd00::1]:2"}, {"", ":3"}, {"", "h:4"}});
}

TEST_CASE("a number or a boolean is read as it is written") {
  // Past 1 KiB, another parser reads it.
  const std::string padding(GENERATE(size_t{0}, size_t{2000}), ' ');
  const auto record = Must(Read(padding + R"({"name":"s","version":1.10,"podreg.eject":50,
      "metadata":{"podreg.share":5,"big":12345678901234567890,"low":-0.50e+1,"on":true},
      "nodes":[{"id":7,"address":"h","port":"80","metadata":{"weight":0}}],"podreg":{"restarts":2}})"));
  CHECK(record.service == Service{.name = "s",
                                  .version = "1.10",
                                  .metadata = {{"big", "12345678901234567890"},
                                               {"low", "-0.50e+1"},
                                               {"on", "true"},
                                               {"podreg.eject", "50"},
                                               {"podreg.share", "5"}},
                                  .nodes = {{"7", "h:80", {{"weight", "0"}}}}});
  CHECK(record.stamp.value().restarts == 2);
}

TEST_CASE("a value that is not a service with a node is refused with the cause") {
  const std::string nested = Repeat(R"({"values":[)", 5000) + Repeat("]}", 5000);
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"{", "not valid JSON"},
           {"[]", "not an object"},
           {"null", "does not give this key"},
           {R"({"name":"s"} x)", "not valid JSON"},
           {std::string(R"({"name":"s"})") + '\0', "NUL"},
           {R"({"name":"s","nodes":[]})", "no node"},
           {R"({"name":"s","nodes":[{}]})", "no node"},
           {R"({"name":"s","version":[1]})", "\"version\" is not a string"},
           {R"({"name":"s","nodes":{}})", "not an array"},
           {R"({"name":"t","nodes":[{"address":"h:1"}]})", "does not give this key"},
           {Repeat("[", 200000), "not valid JSON"},
           {R"({"name":"s","endpoints":[{"request":)" + nested + "}]}", "nest deeper"}}) {
    CHECK(Fails(Read(text), Code::kDataLoss, cause));
  }
}

TEST_CASE("a node gives its host and port") {
  const auto halves = [](const char* address) {
    const Node node{.address = address};
    return Cat(node.host(), " ", node.port());
  };
  CHECK(Lines{halves("h:65535"), halves("[fd00::1]:2"), halves(":3"), halves("h"),
              halves("fd00::1")} == Lines{"h 65535", "fd00::1 2", " 3", "h 0", "fd00::1 0"});
}

TEST_CASE("a result prints as one line") {
  CHECK(Describe({Action::kUpdate, {.name = "s", .version = "1\n", .nodes = {{"\x1b", "h:1"}}}}) ==
        "update s@1\\n \\x1b=h:1");
}

TEST_CASE("completing a node twice changes nothing") {
  const Object pod({.namespace_name = "ns", .name = "p", .pod_ip = "fd00::7"});
  Node node{.id = "x", .address = "[::]:80"};
  internal::Wildcard filled_in = internal::Wildcard::kNone;
  for (int time = 0; time < 2; ++time) {
    REQUIRE(internal::CompleteNode(node.id, node.address, filled_in, pod));
    CHECK(node == Node{"x-p.ns", "[fd00::7]:80"});
  }
  CHECK_FALSE(internal::CompleteNode(node.id, node.address, filled_in, Object({.name = "no-ip"})));
  CHECK(node == Node{"x-p.ns", "[fd00::7]:80"});
}

TEST_CASE("a note on wildcards that does not fit the nodes counts as absent") {
  using enum internal::Wildcard;
  const auto read = [](const char* note) {
    return Must(Read(Cat(R"({"podreg":{"wildcards":)", note,
                         R"(},"name":"s","nodes":[{"address":"h:1"},{"address":"h:2"}]})")))
        .wildcards;
  };
  CHECK(read(R"("4*")") == std::vector{kIpv4, kFirstIp});
  for (const char* note : {R"("*")", R"("***")", R"("-?")", "7"})
    CHECK(read(note) == std::vector{kNone, kNone});
}

}  // namespace
}  // namespace podreg::test
