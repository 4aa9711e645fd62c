#include "client/base/file.h"
#include "registry/programs/cli/service_file.h"
#include "registry/programs/cli/table.h"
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
