#include "absl/strings/str_replace.h"
#include "registry/format/encode.h"
#include "registry/format/node.h"
#include "registry/programs/cli/service_file.h"
#include "registry/programs/cli/table.h"
#include "registry/read/liveness.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

absl::StatusOr<internal::Record> Read(std::string_view text) {
  internal::RecordDecoder decoder;
  const auto record = internal::ReadEntry({"micro.mu/service-s", text},
                                          internal::KeysOf(Dialect::kMicroMu), decoder);
  if (!record.ok()) return record.status();
  return (*record)->ToRecord();
}

std::string Utf16(std::string_view ascii, bool big_endian) {
  std::string bytes;
  for (const char c : ascii) bytes += big_endian ? std::string{'\0', c} : std::string{c, '\0'};
  return bytes;
}

std::string Repeat(std::string_view part, int count) {
  std::string text;
  for (int i = 0; i < count; ++i) text += part;
  return text;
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
  CHECK(Must(decoder.Decode(Cat(R"({"metadata":{"endpoints":"x"},"endpoints": )", list, "}")))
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
           {R"({"name":"s","version":1})", "\"version\" is not a string"},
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
  REQUIRE(internal::CompleteNode(node.id, node.address, pod));
  CHECK(node == Node{"x-p.ns", "[fd00::7]:80"});
  REQUIRE(internal::CompleteNode(node.id, node.address, pod));
  CHECK(node == Node{"x-p.ns", "[fd00::7]:80"});

  Node waiting{.id = "x", .address = ":80"};
  CHECK_FALSE(internal::CompleteNode(waiting.id, waiting.address,
                                     Object({.namespace_name = "ns", .name = "p"})));
  CHECK(waiting == Node{"x", ":80"});
}

TEST_CASE("a service file gives the same result however it was saved") {
  const std::vector<Service> expected{
      {.name = "s",
       .version = "1.10",
       .nodes = {{"007", ":80", {{"weight", "3"}, {"tls", "no"}}}}}};
  const std::string yaml =
      "name: s\nversion: 1.10\nnodes:\n- id: 007\n  address: :80\n  metadata: {weight: 3, tls: "
      "no}\n";
  const std::string json =
      "{\n\t\"name\": \"s\", \"version\": 1.10,\n\t\"nodes\": [{\"id\": \"007\", \"port\": 80,"
      "\"metadata\": {\"weight\": 3, \"tls\": \"no\"}}]\n}";
  for (const std::string& clean :
       {yaml, json, "[" + json + "]", "# note\n---\n" + yaml + "---\n"}) {
    std::string crlf;
    for (const char c : clean) crlf += c == '\n' ? "\r\n" : std::string(1, c);
    for (const std::string& saved :
         {clean, crlf, "\xEF\xBB\xBF" + crlf, "\xFF\xFE" + Utf16(crlf, false),
          "\xFE\xFF" + Utf16(clean, true), Utf16(clean, false)}) {
      INFO(internal::Printable(saved));
      CHECK(Must(cli::ParseServiceFile(saved)) == expected);
    }
  }
}

TEST_CASE("a service file may hold several services, aliases and merge keys") {
  const auto services =
      Must(cli::ParseServiceFile("- &base {name: a, version: 2, nodes: [{address: ':1'}]}\n- <<: "
                                 "*base\n  name: b\n---\nname: c\n"));
  CHECK(NodeLines(services) == Lines{"a@2 =:1", "b@2 =:1"});
  CHECK(services.at(2).name == "c");
}

TEST_CASE("a mistake in a service file is named with its line") {
  for (const auto& [text, message] : std::vector<std::pair<std::string, std::string>>{
           {"name: s\nnodes:\n- adress: h:1\n", "line 3: unknown key \"adress\""},
           {"{\"name\": \"s\",\n\"node\": []}", "line 2: unknown key \"node\""},
           {"{\"name\": \"s\"\n\"version\": \"1\"}", "line 2: JSON syntax error: Missing a comma"},
           {"name: s\nnodes: [\n", "line 2: "},
           {"name: s\nversion: \"1\nnodes: []\n", "a quote is never closed"},
           {"name: s\nname: t\n", "line 2: the key \"name\" appears twice"},
           {"name: s\nnodes: h:1\n", "line 2: \"nodes\" must be a list"},
           {"name: s\nmetadata:\n  k: [1]\n", "line 3: \"k\" must be a single value"},
           {"name: s\nversion: caf\xe9\n", "line 2: not UTF-8"},
           {"version: 1\n", "line 1: a service needs a name"},
           {",", "line 1"},
           {"# nothing\n", "holds no service"}}) {
    CHECK(Fails(cli::ParseServiceFile(text), Code::kInvalidArgument, message));
  }
}

TEST_CASE("a file past a limit is refused") {
  std::string laughs = "a0: &a0 [x, x, x, x, x, x, x, x]\n";
  for (int i = 1; i < 20; ++i)
    laughs += Cat("a", i, ": &a", i, " [", Repeat(Cat("*a", i - 1, ","), 8), "]\n");
  CHECK(Fails(cli::ParseServiceFile(laughs), Code::kInvalidArgument, "aliases expanded"));
  CHECK(Fails(cli::ParseServiceFile("&a [*a]"), Code::kInvalidArgument, "holds itself"));
  for (const std::string& deep :
       {Repeat("[", 100000), "a: " + Repeat("[", 100000), Repeat("- ", 100000)}) {
    CHECK(Fails(cli::ParseServiceFile(deep), Code::kInvalidArgument, "nested deeper"));
  }
  CHECK(Fails(cli::ReadServiceFile("/dev/zero"), Code::kInvalidArgument, "limit of 16 MiB"));
}

TEST_CASE("a table aligns wide characters and escapes control characters") {
  cli::Table table({"NAME", "NOTE"});
  table.Add({"世界世", "\x1b[2J\n\xc2\x9b"});
  table.Add({"é", ""});
  CHECK(table.Render() == "NAME     NOTE\n世界世   \\x1b[2J\\n\\xc2\\x9b\né        -\n");
}

}  // namespace
}  // namespace podreg::test
