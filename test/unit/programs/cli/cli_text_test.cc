#include "client/base/file.h"
#include "client/config/kubeconfig.h"
#include "registry/programs/text/service_file.h"
#include "registry/programs/text/table.h"
#include "test/support/testing.h"

namespace podreg::test {
namespace {

std::string Bytes(std::u16string_view text, bool big_endian) {
  std::string bytes;
  for (const char16_t unit : text) {
    const auto high = static_cast<char>(unit >> 8U);
    const auto low = static_cast<char>(unit);
    bytes += big_endian ? std::string{high, low} : std::string{low, high};
  }
  return bytes;
}

std::string Utf16(std::string_view ascii, bool big_endian) {
  return Bytes(std::u16string(ascii.begin(), ascii.end()), big_endian);
}

TEST_CASE("text is read with any marks, and UTF-16 with none whatever its second character") {
  const bool big_endian = GENERATE(false, true);
  for (const auto& [saved, text] : std::vector<std::pair<std::string, std::string>>{
           {Bytes(u"#日本\r\n😀", big_endian), "#日本\n😀"},
           {Bytes(u"#Ā", big_endian), "#Ā"},
           {Bytes(u"\uFEFF日\r", big_endian), "日\n"},
           {Bytes(u"\uFEFF", big_endian), ""},
           {Bytes(u"a", big_endian), "a"},
           {"\uFEFF", ""},
           {"\uFEFF\uFEFFé", "é"},
           {"", ""}}) {
    CHECK(Must(internal::DecodeText(saved)) == text);
  }
  for (const std::string& damaged :
       {Bytes(u"a\nb", big_endian) + "c", Bytes(u"a\nb\xD800", big_endian),
        std::string("a\nb\0c", 5), std::string("a\n\xE9")}) {
    CHECK(Fails(internal::DecodeText(damaged), Code::kInvalidArgument, "line 2: not UTF-8"));
  }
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
           {"{\"name\": \"s\",\n\"version\": NaN}",
            "line 2: JSON syntax error: a value is missing, or"},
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

TEST_CASE("what pasting and typing did to a service file is named, and its line is shown") {
  const std::string tab = "it is indented with a tab";
  const std::string space = "a no-break space (U+00A0)";
  const std::string fence = "a Markdown fence";
  const std::string comma = "a trailing comma";
  const std::string comment = "a comment, which JSON";
  for (const auto& [text, line, cause, shown] :
       std::vector<std::tuple<std::string, int, std::string, std::string>>{
           {"name: s\nmetadata:\n\tk: v\n", 3, tab, "<TAB>k: v"},
           {"name: s\nnodes:\n\t- address: :1\n", 3, tab, "<TAB>- address: :1"},
           {"name: s\nnodes:\n- id: a\n\taddress: :1\n", 4, tab, "<TAB>address: :1"},
           {"name: s\nmetadata:\n  \tk: v\n", 3, tab, "  <TAB>k: v"},
           {"name:\u00A0s", 1, space, "name:<U+00A0>s"},
           {"name:\u00A0s\n\nversion: 1\n", 1, space, "name:<U+00A0>s"},
           {"name: s\nversion:\u00A01\nnodes: []\n", 2, space, "version:<U+00A0>1"},
           {"name: s\nversion:\u00A01\n", 2, space, "version:<U+00A0>1"},
           {"name: \u00A0s\n", 1, space, "name: <U+00A0>s"},
           {"name: s\u00A0\n", 1, space, "name: s<U+00A0>"},
           {"name\u00A0: s\n", 1, space, "name<U+00A0>: s"},
           {"name: s\nmetadata:\n  k:\u00A0v\n", 3, space, "  k:<U+00A0>v"},
           {"name: s\nmetadata: {k:\u00A0v}\n", 2, space, "metadata: {k:<U+00A0>v}"},
           {"name: s\nmetadata:\n\u00A0 k: v\n", 3, space, "<U+00A0> k: v"},
           {"name: s\nnodes:\n-\u00A0address: :1\n", 3, space, "-<U+00A0>address: :1"},
           {"name: s\nversion:\u30001\n", 2, "a full-width space", "version:<U+3000>1"},
           {"{\"name\":\u00A0\"s\"}", 1, space, "{\"name\":<U+00A0>\"s\"}"},
           {"```yaml\nname: s\n```\n", 1, fence, "```yaml"},
           {"\n```json\n{\"name\": \"s\"}\n```\n", 2, fence, "```json"},
           {"~~~\nname: s\n~~~\n", 1, fence, "~~~"},
           {"name: s\n```\n", 2, fence, "```"},
           {"{\"name\": \"s\"}\n```\n", 2, fence, "```"},
           {"{\n\"name\": \"s\",\n\n}", 2, comma, "\"name\": \"s\","},
           {"[\n{\"name\": \"s\"},\n]", 2, comma, "{\"name\": \"s\"},"},
           {"{\"name\": \"s\"\n// why\n}", 2, comment, "// why"},
           {"{\n/* why */\n\"name\": \"s\"}", 2, comment, "/* why */"},
           {"// why\n{\n\"name\": \"s\"\n}", 1, "a // or /* comment", "// why"},
           {"{\"name\": \u201Cs\u201D}", 1, "a single or curly quote", "{\"name\": \u201Cs\u201D}"},
           {"name: s\r\nnods: [\x1b]\r\n", 2, "unknown key", "nods: [\\x1b]"}}) {
    INFO(internal::Printable(text));
    const absl::Status status = cli::ParseServiceFile(text).status();
    CHECK(Fails(status, Code::kInvalidArgument, Cat("line ", line, ": ", cause)));
    CHECK(Fails(status, Code::kInvalidArgument, Cat("(the line is: ", shown, ")")));
  }
}

TEST_CASE("tabs, fences, slashes and unusual spaces are kept where they are data") {
  const auto services = Must(cli::ParseServiceFile(
      "name:\ts\nmetadata:\n  fr: Prix\u00A0:\u00A05\n  a\u00A0b: //host\n  '\u00A0': x\n"
      "  ja: \u3000x\u3000\n  /*: all\n  doc: |\n    ```\n    \tcode\n"));
  CHECK(services.at(0).metadata == Metadata{{"fr", "Prix\u00A0:\u00A05"},
                                            {"a\u00A0b", "//host"},
                                            {"\u00A0", "x"},
                                            {"ja", "\u3000x\u3000"},
                                            {"/*", "all"},
                                            {"doc", "```\n\tcode\n"}});
}

TEST_CASE("what pasting and typing did to a kubeconfig is named, and its line is never shown") {
  const auto read = [](const std::string& text) { return internal::Kubeconfig().Merge("f", text); };
  const std::string user = "users:\n- name: u\n  user:\n";
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {user + "\ttoken: SECRET\n", "line 4: it is indented with a tab"},
           {user + "    token:\u00A0SECRET\n", "line 4: a no-break space"},
           {user + "    token:\u00A0SECRET\n    as: ''\n", "line 4: a no-break space"},
           {user + "    SECRET\u00A0: x\n", "line 4: a no-break space"},
           {"users:\n-\u00A0user:\n    token: SECRET\n  name: u\n", "line 2: a no-break space"},
           {"```SECRET\n" + user + "```\n", "line 1: a Markdown fence"},
           {"// SECRET\n{\"kind\": \"Config\"}", "line 1: a // or /* comment"},
           {"{\"users\": [{},],\n// SECRET\n\"kind\": \"Config\"}", "comment"},
           {"{\"kind\": \"Config\" // SECRET\n}", "line 1: a comment"}}) {
    INFO(internal::Printable(text));
    CHECK(Fails(read(text), Code::kInvalidArgument, cause));
    CHECK_FALSE(Contains(read(text).ToString(), "SECRET"));
  }
  // kubectl takes these too.
  CHECK(read("{\"users\": [{\"name\": \"u\",},],}").ok());
  CHECK(read("{\"users\": [] # none\n}").ok());
}

TEST_CASE("a false space beside a kubeconfig's value matters only in the context that is used") {
  internal::Kubeconfig file;
  Must(file.Merge("f",
                  "clusters: [{name: c, cluster: {server: 'https://127.0.0.1'}}]\n"
                  "users: [{name: pasted, user: {token: \u00A0SECRET}}]\n"
                  "contexts:\n- {name: old\u00A0, context: {cluster: c}}\n"
                  "- {name: good, context: {cluster: c}}\n"
                  "- {name: bad, context: {cluster: c, user: pasted}}\n"));
  CHECK(file.Resolve({.context = "good"}).ok());
  const absl::Status bad = file.Resolve({.context = "bad"}).status();
  CHECK(Fails(bad, Code::kInvalidArgument, "line 2: a no-break space"));
  CHECK_FALSE(Contains(bad.ToString(), "SECRET"));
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
