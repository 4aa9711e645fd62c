#include "registry/remote/protocol.h"

#include <algorithm>

#include "client/base/status.h"
#include "client/http/destination.h"
#include "registry/dialects/dialect.h"
#include "registry/format/encode.h"
#include "registry/policy/keys.h"
#include "registry/policy/policy_json.h"

namespace podreg::internal {
namespace {

using Kind = StreamEvent::Kind;
using std::chrono::system_clock;

constexpr std::string_view kEventEnd = "\n\n";
constexpr size_t kMaxErrorBytes = 1000;
constexpr Duration kLongestAge = std::chrono::hours(24 * 3650);

// The value of the first line, which it removes. Empty if that is another field.
std::string_view TakeField(std::string_view& lines, std::string_view prefix) {
  const std::string_view line = lines.substr(0, lines.find('\n'));
  lines.remove_prefix(std::min(lines.size(), line.size() + 1));
  return line.starts_with(prefix) ? line.substr(prefix.size()) : "";
}

absl::Status Malformed(std::string_view cause) {
  return absl::DataLossError(Cat("its stream has a malformed event: ", cause));
}

HealthReport ReadHealth(const Json& json) {
  if (Text(Member(json, "state")) == "synced") return {.since = system_clock::now()};
  const Json& age = Member(json, "for_ms");
  return {.state = HealthReport::State::kStale,
          .since = system_clock::now() - std::clamp(Duration(age.IsInt64() ? age.GetInt64() : 0),
                                                    Duration(0), kLongestAge),
          .last_error = absl::UnavailableError(
              "podregd is stale: " + Printable(Text(Member(json, "error")), kMaxErrorBytes))};
}

// By Standing, from kSilent on.
constexpr std::array<std::string_view, 3> kStandings{"silent", "draining", "down"};
constexpr std::array kFlags{std::pair("several_ports", &PlanFacts::several_ports),
                            std::pair("second_family", &PlanFacts::second_family),
                            std::pair("in_kratos", &PlanFacts::in_kratos)};

void WritePairs(const PackedMetadata& pairs, JsonWriter& out) {
  out.BeginObject();
  pairs.ForEach([&](std::string_view key, std::string_view value) { out.Field(key, value); });
  out.EndObject();
}

void WriteFacts(const Entry& entry, bool live, JsonWriter& out) {
  const PlanFacts& facts = entry.facts;
  out.BeginObject();
  if (facts.created != 0) out.Key("created").Int(facts.created);
  if (facts.ready_since != 0) out.Key("ready_since").Int(facts.ready_since);
  if (!live) out.Field("standing", kStandings.at(static_cast<size_t>(facts.unless_live) - 1));
  for (const auto& [name, flag] : kFlags) {
    if (facts.*flag) out.Key(name).Bool(true);
  }
  if (!entry.pod_keys().empty()) WritePairs(entry.faults->pod_keys, out.Key("pod_keys"));
  out.EndObject();
}

uint32_t TimeIn(const Json& json) { return json.IsUint() ? json.GetUint() : 0; }

// The problems are podregd's, as it has seen the annotations and the other Services too.
PolicyPtr PolicyFrom(const Json& json) {
  Metadata values;
  for (const auto& pair : Members(Member(json, "values")))
    values.emplace(Text(pair.name), Text(pair.value));
  Policy policy = ReadPolicy(std::move(values));
  policy.holder = Text(Member(json, "holder"));
  policy.outdated = Printable(Text(Member(json, "outdated")), kMaxErrorBytes);
  policy.problems.clear();
  for (const Json& problem : Items(Member(json, "problems")))
    policy.problems.push_back(Printable(Text(problem), kMaxErrorBytes));
  return policy == *NoPolicy() ? NoPolicy() : std::make_shared<const Policy>(std::move(policy));
}

ReaderFacts ReaderFrom(const Json& json) {
  ReaderFacts reader{.namespace_name = std::string(Text(Member(json, "namespace"))),
                     .zone = std::string(Text(Member(json, "zone")))};
  if (!Member(json, "opened").IsArray()) return reader;
  Sight& sight = reader.sight.emplace(Sight{reader.namespace_name});
  for (const Json& service : Items(Member(json, "opened")))
    sight.opened.emplace(Text(Member(service, "namespace")), Text(Member(service, "name")));
  return reader;
}

void ReadFacts(const Json& json, StreamEvent& event) {
  PlanFacts& facts = event.facts;
  facts.created = TimeIn(Member(json, "created"));
  facts.ready_since = TimeIn(Member(json, "ready_since"));
  for (const auto& [name, flag] : kFlags) facts.*flag = Member(json, name).IsTrue();
  for (const auto& pair : Members(Member(json, "pod_keys")))
    event.pod_keys.Append(Text(pair.name), Text(pair.value));
  event.pod_keys.Normalize();
  const std::string_view standing = Text(Member(json, "standing"));
  if (standing.empty()) return;
  event.kind = Kind::kPut;
  event.live = false;
  // One that is not known is the last.
  const auto* const known = std::find(kStandings.begin(), kStandings.end() - 1, standing);
  facts.unless_live = static_cast<Standing>(known - kStandings.begin() + 1);
}

}  // namespace

std::string ScopeQuery(const StreamScope& scope) {
  std::string query = Cat("protocol=", kStreamProtocol);
  for (const std::string& name : scope.namespaces) query += "&namespace=" + UrlEscape(name);
  for (const Dialect dialect : scope.dialects) query += Cat("&dialect=", FormatOf(dialect).name());
  if (scope.include_not_ready) query += "&include_not_ready=true";
  if (scope.include_cordoned) query += "&include_cordoned=true";
  return query;
}

std::string HelloEvent(std::string_view instance, std::string_view stream,
                       bool several_namespaces) {
  JsonWriter out;
  out.BeginObject().Field("instance", instance).Field("stream", stream);
  out.Key("policies").Bool(true).Key("time").Int(UnixNow());
  if (several_namespaces) out.Key("several_namespaces").Bool(true);
  return Cat("event: hello\ndata: ", out.EndObject().str(), kEventEnd);
}

std::string CallerEvent(const ReaderFacts& reader) {
  JsonWriter out;
  out.BeginObject().Field("namespace", reader.namespace_name).Field("zone", reader.zone);
  if (reader.sight) {
    out.Key("opened").BeginArray();
    for (const auto& [namespace_name, name] : reader.sight->opened)
      out.BeginObject().Field("namespace", namespace_name).Field("name", name).EndObject();
    out.EndArray();
  }
  return Cat("event: caller\ndata: ", out.EndObject().str(), kEventEnd);
}

std::string PositionEvent(std::string_view position) {
  return Cat("event: position\ndata: ", position, kEventEnd);
}

std::string PolicyEvent(const ServiceState& state) {
  JsonWriter out;
  out.BeginObject().Field("namespace", state.namespace_name).Field("name", state.name);
  if (state.policy != NoPolicy()) WritePolicy(*state.policy, out);
  return Cat("event: policy\ndata: ", out.EndObject().str(), kEventEnd);
}

std::string FollowedEvent(uint64_t serial) {
  return Cat("event: followed\ndata: {\"serial\":", serial, "}", kEventEnd);
}

std::string HealthEvent(const HealthReport& health) {
  JsonWriter out;
  out.BeginObject().Field("state", ToString(health.state));
  if (!health.synced()) {
    // An age, and not a time, so that the two clocks need not agree.
    out.Key("for_ms").Int(std::chrono::ceil<Duration>(system_clock::now() - health.since).count());
    out.Field("error", ToStd(health.last_error.message()));
  }
  return Cat("event: health\ndata: ", out.EndObject().str(), kEventEnd);
}

std::string NodesEvent(EntryUpdate update, const Liveness& liveness) {
  const Entry& entry = *update.front().subject().entry;
  const bool put = update.front().action() != Action::kDelete;
  const bool live = put && liveness.Admits(entry);
  JsonWriter site;
  site.BeginArray().String(FormatOf(entry.dialect).name()).String(entry.namespace_name());
  site.String(entry.pod()).String(entry.pod_zone());
  if (put) WriteFacts(entry, live, site);
  JsonWriter record;
  record.BeginObject().Field("name", entry.name()).Field("version", entry.version);
  if (put) {
    WritePairs(*entry.metadata, record.Key("metadata"));
    record.Key("endpoints")
        .Raw(entry.endpoints ? std::string_view(EndpointsJson(*entry.endpoints)) : "[]");
  }
  record.Key("nodes").BeginArray();
  for (const NodeChange& change : update) {
    const EntryNode& node = *change.subject().node;
    record.BeginObject().Field("id", node.id());
    if (put) {
      record.Field("address", node.address());
      WritePairs(*node.metadata, record.Key("metadata"));
    }
    record.EndObject();
  }
  return Cat(live ? "event: put" : "event: delete", "\ndata: ", site.EndArray().str(),
             "\ndata: ", record.EndArray().EndObject().str(), kEventEnd);
}

void StreamDecoder::Restart() {
  partial_ = {};
  greeted_ = false;
}

absl::Status StreamDecoder::Feed(std::string_view bytes, const Handler& handler) {
  while (!bytes.empty()) {
    const bool end_is_split = partial_.ends_with('\n') && bytes.starts_with('\n');
    const size_t end = end_is_split ? 0 : bytes.find(kEventEnd);
    const bool whole = end != std::string_view::npos;
    const std::string_view piece =
        whole ? bytes.substr(0, end_is_split ? 1 : end + kEventEnd.size()) : bytes;
    bytes.remove_prefix(piece.size());
    if (partial_.size() + piece.size() > kMaxStreamEventBytes) {
      return absl::ResourceExhaustedError(
          Cat("its stream has an event past the limit of ", kMaxStreamEventBytes >> 20U, " MiB"));
    }
    if (!whole || !partial_.empty()) partial_ += piece;
    if (!whole) break;
    PODREG_RETURN_IF_ERROR(Decode(partial_.empty() ? piece : partial_, handler));
    partial_.clear();
  }
  return absl::OkStatus();
}

absl::Status StreamDecoder::Decode(std::string_view text, const Handler& handler) {
  const std::string_view name = TakeField(text, "event: ");
  if (std::exchange(greeted_, true) == (name == "hello")) {
    return Malformed(name == "hello" ? "a second hello" : "the first is no hello");
  }
  if (name == "put") return DecodeNodes(Kind::kPut, text, handler);
  if (name == "delete") return DecodeNodes(Kind::kDelete, text, handler);
  if (name == "position")
    return handler({.kind = Kind::kPosition, .position = TakeField(text, "data: ")});
  if (name == "replay") return handler({.kind = Kind::kReplay});
  if (name == "replayed") return handler({.kind = Kind::kReplayed});
  if (name != "hello" && name != "health" && name != "followed" && name != "policy" &&
      name != "caller")
    return absl::OkStatus();
  const absl::StatusOr<const Json*> json = parser_.Parse(TakeField(text, "data: "));
  if (!json.ok()) return Malformed(ToStd(json.status().message()));
  if (name == "hello") {
    return handler({.kind = Kind::kHello,
                    .instance = Text(Member(**json, "instance")),
                    .stream = Text(Member(**json, "stream")),
                    .several_namespaces = Member(**json, "several_namespaces").IsTrue(),
                    .has_policies = Member(**json, "policies").IsTrue(),
                    .time = TimeIn(Member(**json, "time"))});
  }
  if (name == "policy") {
    return handler({.kind = Kind::kPolicy,
                    .service = Text(Member(**json, "name")),
                    .policy = PolicyFrom(**json),
                    .site = {.namespace_name = Text(Member(**json, "namespace"))}});
  }
  if (name == "caller") {
    const ReaderFacts reader = ReaderFrom(**json);
    return handler({.kind = Kind::kCaller, .reader = &reader});
  }
  if (name == "followed") {
    const Json& serial = Member(**json, "serial");
    return handler({.kind = Kind::kFollowed, .serial = serial.IsUint64() ? serial.GetUint64() : 0});
  }
  const HealthReport health = ReadHealth(**json);
  return handler({.kind = Kind::kHealth, .health = &health});
}

absl::Status StreamDecoder::DecodeNodes(Kind kind, std::string_view lines, const Handler& handler) {
  const absl::StatusOr<const Json*> json = parser_.Parse(TakeField(lines, "data: "));
  const std::span<const Json> site = json.ok() ? Items(**json) : std::span<const Json>();
  if (site.size() < 4) return Malformed("it does not say which pod it is from");
  const absl::StatusOr<Dialect> dialect = ParseDialect(Text(site[0]));
  if (!dialect.ok()) return Malformed(ToStd(dialect.status().message()));
  const absl::StatusOr<PackedRecord*> decoded = records_.Decode(TakeField(lines, "data: "));
  if (!decoded.ok()) return Malformed(ToStd(decoded.status().message()));
  std::vector<PackedNode>& nodes = (*decoded)->nodes;
  std::ranges::sort(nodes, {}, &PackedNode::id);
  if ((*decoded)->name.empty() || nodes.empty() ||
      std::ranges::adjacent_find(nodes, {}, &PackedNode::id) != nodes.end()) {
    return Malformed("it needs a name, and nodes with distinct ids");
  }
  StreamEvent event{.kind = kind,
                    .site = {.namespace_name = Text(site[1]),
                             .pod = Text(site[2]),
                             .pod_zone = Text(site[3]),
                             .dialect = *dialect},
                    .record = *decoded};
  if (site.size() > 4) ReadFacts(site[4], event);
  return handler(event);
}

}  // namespace podreg::internal
