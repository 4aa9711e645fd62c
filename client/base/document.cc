#include "client/base/document.h"

#include <algorithm>
#include <map>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "client/base/file.h"
#include "client/base/json.h"
#include "client/base/text_faults.h"
#include "rapidjson/error/en.h"
#include "yaml-cpp/eventhandler.h"
#include "yaml-cpp/exceptions.h"
#include "yaml-cpp/parser.h"

namespace podreg::internal {
namespace {

using Kind = Document::Kind;

constexpr size_t kMaxFileDepth = 100;
// Counted with aliases expanded.
constexpr size_t kMaxFileValues = 500'000;

// Unwinds out of a parser's callbacks. It never leaves this file.
struct Refusal {
  absl::Status status;
};

absl::Status ToStatus(const TextFault& fault) {
  return Invalid("line ", fault.line, ": ", fault.cause);
}

// Assembles trees from either parser's events, within the limits.
class TreeBuilder {
 public:
  explicit TreeBuilder(Syntax syntax) : syntax_(syntax) {}

  void Open(Kind kind, int line, size_t anchor = 0) {
    if (open_.size() >= kMaxFileDepth) RefuseDepth(line);
    open_.push_back({.node = {.kind = kind, .line = line}, .anchor = anchor});
  }

  void Close() {
    Frame frame = std::move(open_.back());
    open_.pop_back();
    if (frame.node.kind == Kind::kMap) PairUp(frame.node);
    Add(std::move(frame.node), frame.anchor);
  }

  void Add(Document node, size_t anchor = 0) {
    Charge(node, node.line);
    RefuseMistypedKey(node);
    if (anchor != 0) anchors_[anchor] = Copy(node, node.line);
    (open_.empty() ? roots_ : open_.back().node.children).push_back(std::move(node));
  }

  void Alias(size_t anchor, int line) {
    const auto found = anchors_.find(anchor);
    if (found == anchors_.end()) throw Refusal{Invalid("line ", line, ": an alias holds itself")};
    Add(Copy(found->second, line));
  }

  std::vector<Document> Take() {
    std::erase_if(roots_, [](const Document& root) { return root.kind == Kind::kNull; });
    return std::move(roots_);
  }

 private:
  struct Frame {
    Document node;
    size_t anchor;
  };

  [[noreturn]] static void RefuseDepth(int line) {
    throw Refusal{Invalid("line ", line, ": nested deeper than the limit of ", kMaxFileDepth)};
  }

  // Such text is valid YAML, and would silently be another key than the one that shows.
  void RefuseMistypedKey(const Document& node) const {
    if (node.kind != Kind::kScalar || node.quoted) return;
    const bool is_key = !open_.empty() && open_.back().node.kind == Kind::kMap &&
                        open_.back().node.children.size() % 2 == 0;
    const std::string cause = is_key ? ExplainPlainText(node.text) : "";
    if (!cause.empty()) throw Refusal{ToStatus({node.line, cause})};
  }

  void Charge(const Document& node, int line) {
    bytes_ += node.text.size() + node.key.size();
    if (++values_ <= kMaxFileValues && bytes_ <= 2 * kMaxFileBytes) return;
    throw Refusal{Invalid("line ", line, ": past the limit of ", kMaxFileValues, " values and ",
                          2 * kMaxFileBytes / kMiB, " MiB, counted with aliases expanded")};
  }

  void ChargeTree(const Document& node, int line, size_t depth) {
    if (depth > kMaxFileDepth) RefuseDepth(line);
    Charge(node, line);
    for (const Document& child : node.children) ChargeTree(child, line, depth + 1);
  }

  Document Copy(const Document& node, int line) {
    ChargeTree(node, line, open_.size());
    return node;
  }

  // Turns alternating keys and values into members.
  void PairUp(Document& map) const {
    std::vector<Document> members;
    std::vector<Document> merged;
    std::map<std::string, size_t> positions;
    for (size_t i = 0; i + 1 < map.children.size(); i += 2) {
      const Document& key = map.children[i];
      Document& value = map.children[i + 1];
      if (key.kind != Kind::kScalar) throw Refusal{key.Error("a key must be text")};
      if (key.text == "<<" && !key.quoted) {
        if (value.kind == Kind::kList) {
          std::ranges::move(value.children, std::back_inserter(merged));
        } else {
          merged.push_back(std::move(value));
        }
        continue;
      }
      const auto [position, fresh] = positions.try_emplace(key.text, members.size());
      if (!fresh && syntax_ == Syntax::kStrict) {
        throw Refusal{key.Error("the key ", Quote(key.text), " appears twice")};
      }
      value.key = key.text;
      value.key_line = key.line;
      (fresh ? members.emplace_back() : members[position->second]) = std::move(value);
    }
    for (Document& source : merged) {
      if (source.kind != Kind::kMap) throw Refusal{source.Error("<< takes a map")};
      for (Document& member : source.children) {
        if (positions.try_emplace(member.key).second) members.push_back(std::move(member));
      }
    }
    map.children = std::move(members);
  }

  const Syntax syntax_;
  std::vector<Frame> open_;
  std::vector<Document> roots_;
  std::map<size_t, Document> anchors_;
  size_t values_ = 0;
  size_t bytes_ = 0;
};

class YamlEvents final : public YAML::EventHandler {
 public:
  explicit YamlEvents(TreeBuilder& tree) : tree_(tree) {}

  void OnDocumentStart(const YAML::Mark& mark) override {
    // yaml-cpp reports a stray "," as empty documents without end.
    if (mark.pos == last_start_)
      throw Refusal{Invalid("line ", mark.line + 1, ": YAML syntax error")};
    last_start_ = mark.pos;
  }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    tree_.Add({.line = mark.line + 1}, anchor);
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    tree_.Alias(anchor, mark.line + 1);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& value) override {
    tree_.Add({.kind = Kind::kScalar, .line = mark.line + 1, .text = value, .quoted = tag != "?"},
              anchor);
  }
  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    tree_.Open(Kind::kList, mark.line + 1, anchor);
  }
  void OnSequenceEnd() override { tree_.Close(); }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    tree_.Open(Kind::kMap, mark.line + 1, anchor);
  }
  void OnMapEnd() override { tree_.Close(); }

 private:
  TreeBuilder& tree_;
  int last_start_ = -1;
};

class JsonEvents : public rapidjson::BaseReaderHandler<rapidjson::UTF8<>, JsonEvents> {
 public:
  JsonEvents(TreeBuilder& tree, const rapidjson::MemoryStream& stream)
      : tree_(tree), stream_(stream) {}

  bool Null() { return Add(Kind::kNull, "", false); }
  bool Bool(bool value) { return Add(Kind::kScalar, value ? "true" : "false", false); }
  bool RawNumber(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return Add(Kind::kScalar, {text, size}, false);
  }
  bool String(const char* text, rapidjson::SizeType size, bool /*copy*/) {
    return Add(Kind::kScalar, {text, size}, true);
  }
  bool StartObject() { return Open(Kind::kMap); }
  bool StartArray() { return Open(Kind::kList); }
  bool EndObject(rapidjson::SizeType /*count*/) { return Close(); }
  bool EndArray(rapidjson::SizeType /*count*/) { return Close(); }

  int Line() {
    for (; counted_ < stream_.Tell(); ++counted_) line_ += stream_.begin_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

 private:
  bool Add(Kind kind, std::string_view text, bool quoted) {
    tree_.Add({.kind = kind, .line = Line(), .text = std::string(text), .quoted = quoted});
    return true;
  }
  bool Open(Kind kind) {
    tree_.Open(kind, Line());
    return true;
  }
  bool Close() {
    tree_.Close();
    return true;
  }

  TreeBuilder& tree_;
  const rapidjson::MemoryStream& stream_;
  size_t counted_ = 0;
  int line_ = 1;
};

absl::StatusOr<std::vector<Document>> ParseJson(const std::string& text, Syntax syntax) {
  TreeBuilder tree(syntax);
  rapidjson::MemoryStream stream(text.data(), text.size());
  JsonEvents events(tree, stream);
  constexpr unsigned kFlags = rapidjson::kParseNumbersAsStringsFlag;
  rapidjson::Reader reader;
  const rapidjson::ParseResult result =
      syntax == Syntax::kStrict
          ? reader.Parse<kFlags>(stream, events)
          : reader.Parse < kFlags | rapidjson::kParseTrailingCommasFlag > (stream, events);
  if (!result.IsError()) return tree.Take();
  if (const auto fault = ExplainJsonError(text, result.Offset())) return ToStatus(*fault);
  const char* cause = result.Code() == rapidjson::kParseErrorValueInvalid
                          ? "a value is missing, or is a word such as NaN that needs double quotes"
                          : rapidjson::GetParseError_En(result.Code());
  return Invalid("line ", events.Line(), ": JSON syntax error: ", cause);
}

// yaml-cpp scans a whole line of open brackets before it reports the first one.
void RefuseRunsOfBrackets(std::string_view text) {
  constexpr size_t kMaxOpenOnOneLine = 10'000;
  size_t open = 0;
  int line = 1;
  for (const char c : text) {
    if (c == '\n') {
      ++line;
      open = 0;
    } else if ((c == ']' || c == '}') && open > 0) {
      --open;
    } else if ((c == '[' || c == '{') && ++open > kMaxOpenOnOneLine) {
      throw Refusal{Invalid("line ", line, ": nested deeper than the limit of ", kMaxFileDepth)};
    }
  }
}

absl::StatusOr<std::vector<Document>> ParseYaml(const std::string& text, Syntax syntax) {
  RefuseRunsOfBrackets(text);
  TreeBuilder tree(syntax);
  // yaml-cpp takes the end of the text for the end of an open quote, unless a document marker
  // comes first.
  std::istringstream stream(text + (text.ends_with('\n') ? "...\n" : "\n...\n"));
  try {
    YAML::Parser parser(stream);
    YamlEvents events(tree);
    while (parser.HandleNextDocument(events)) {
    }
  } catch (const YAML::Exception& error) {
    const auto lines = std::ranges::count(text, '\n') + (text.ends_with('\n') ? 0 : 1);
    const int line = static_cast<int>(std::min<int64_t>(error.mark.line + 1, lines));
    if (const auto fault = ExplainYamlError(text, line)) return ToStatus(*fault);
    // What follows a colon is a piece of the file.
    const std::string cause = error.msg == YAML::ErrorMsg::DOC_IN_SCALAR
                                  ? "a quote is never closed"
                                  : error.msg.substr(0, error.msg.find(':'));
    return Invalid("line ", line, ": YAML syntax error: ", cause);
  }
  return tree.Take();
}

void Write(const Document& document, JsonWriter& out) {
  if (document.kind == Kind::kNull) {
    out.Null();
  } else if (document.kind == Kind::kScalar) {
    JsonParser parser;
    const auto plain = parser.Parse(document.text);
    const bool literal = !document.quoted && plain.ok() && !(*plain)->IsString();
    literal ? out.Raw(document.text) : out.String(document.text);
  } else {
    const bool is_map = document.kind == Kind::kMap;
    is_map ? out.BeginObject() : out.BeginArray();
    for (const Document& child : document.children) Write(child, is_map ? out.Key(child.key) : out);
    is_map ? out.EndObject() : out.EndArray();
  }
}

}  // namespace

const Document& Document::operator[](std::string_view name) const {
  static const auto* const null = new Document;
  if (kind != Kind::kMap) return *null;
  const auto found = std::ranges::find(children, name, &Document::key);
  return found == children.end() ? *null : *found;
}

absl::Status Document::CheckPlainText() const {
  const std::string cause = quoted ? "" : ExplainPlainText(text);
  return cause.empty() ? absl::OkStatus() : ToStatus({line, cause});
}

absl::Status Document::Expect(Kind wanted) const {
  if (kind == wanted || kind == Kind::kNull) return absl::OkStatus();
  PODREG_RETURN_IF_ERROR(CheckPlainText());
  const char* shape = "a single value";
  if (wanted != Kind::kScalar) shape = wanted == Kind::kList ? "a list" : "a map of keys to values";
  return Error(key.empty() ? "this" : Quote(key), " must be ", shape);
}

absl::Status Document::ExpectWord() const {
  PODREG_RETURN_IF_ERROR(Expect(Kind::kScalar));
  const std::string cause = quoted ? "" : ExplainPadding(text);
  return cause.empty() ? absl::OkStatus() : ToStatus({line, cause});
}

absl::StatusOr<std::vector<Document>> ParseDocuments(std::string_view bytes, Syntax syntax) {
  PODREG_ASSIGN_OR_RETURN(const std::string text, DecodeText(bytes));
  try {
    // YAML covers most of JSON, but not its surrogate pairs, and it forgives a missing comma.
    const size_t first = text.find_first_not_of(" \t\n");
    if (first == std::string::npos || (text[first] != '{' && text[first] != '[')) {
      return ParseYaml(text, syntax);
    }
    auto json = ParseJson(text, syntax);
    const size_t word = text.find_first_not_of(" \t\n[{");
    const bool meant_as_json = word == std::string::npos || text[word] == '"' || text[word] == '/';
    if (json.ok() || (meant_as_json && syntax == Syntax::kStrict)) return json;
    auto yaml = ParseYaml(text, syntax);
    return yaml.ok() || !meant_as_json ? std::move(yaml) : std::move(json);
  } catch (const Refusal& refusal) {
    return refusal.status;
  }
}

absl::Status ShowLine(const absl::Status& error, std::string_view bytes) {
  absl::string_view rest = error.message();
  int number = 0;
  const absl::StatusOr<std::string> text = DecodeText(bytes);
  if (!text.ok() || !absl::ConsumePrefix(&rest, "line ") ||
      !absl::SimpleAtoi(rest.substr(0, rest.find(':')), &number)) {
    return error;
  }
  const std::string line = VisibleLine(*text, number);
  return line.empty() ? error : Invalid(error.message(), " (the line is: ", line, ")");
}

std::string ToJson(const Document& document) {
  JsonWriter out;
  Write(document, out);
  return out.str();
}

}  // namespace podreg::internal
