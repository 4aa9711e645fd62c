#include "absl/time/time.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/decode/decoder.h"
#include "client/decode/json_framer.h"
#include "client/decode/server_error.h"

namespace podreg::internal {
namespace {

std::vector<KeyValue> Pairs(const Json& map) {
  std::vector<KeyValue> pairs;
  for (const auto& member : Members(map)) pairs.emplace_back(Text(member.name), Text(member.value));
  return pairs;
}

int64_t UnixSeconds(const Json& text) {
  absl::Time time = absl::UnixEpoch();
  absl::ParseTime(absl::RFC3339_full, ToAbsl(Text(text)), &time, nullptr);
  return absl::ToUnixSeconds(time);
}

std::optional<int64_t> StartOf(const Json& running) {
  if (!running.IsObject()) return std::nullopt;
  return UnixSeconds(Member(running, "startedAt"));
}

std::vector<std::string_view> GatesIn(const Json& spec) {
  std::vector<std::string_view> gates;
  for (const Json& gate : Items(Member(spec, "readinessGates")))
    gates.push_back(Text(Member(gate, "conditionType")));
  return gates;
}

void ReadPodStatus(const Json& status, const Json& spec, ObjectFields& fields) {
  fields.pod_phase = Text(Member(status, "phase"));
  fields.pod_ip = Text(Member(status, "podIP"));
  std::vector<PodCondition> conditions;
  for (const Json& condition : Items(Member(status, "conditions"))) {
    conditions.push_back({.type = Text(Member(condition, "type")),
                          .holds = Text(Member(condition, "status")) == "True",
                          .reason = Text(Member(condition, "reason"))});
    if (PodCondition& last = conditions.back(); last.holds && last.type == "Ready")
      last.since = UnixSeconds(Member(condition, "lastTransitionTime"));
  }
  SetReadiness(conditions, [&] { return GatesIn(spec); }, fields);
  if (const auto ips = Items(Member(status, "podIPs")); ips.size() > 1) {
    fields.pod_second_ip = Text(Member(ips[1], "ip"));
  }
  for (const bool init : {false, true}) {
    for (const Json& container :
         Items(Member(status, init ? "initContainerStatuses" : "containerStatuses"))) {
      const Json& state = Member(container, "state");
      AddContainer({.init = init,
                    .restarts = Int32(Member(container, "restartCount")),
                    .id = Text(Member(container, "containerID")),
                    .started = StartOf(Member(state, "running")),
                    .stopped = Member(state, "waiting").IsObject() ||
                               Member(state, "terminated").IsObject()},
                   fields);
    }
  }
}

std::string PortsIn(const Json& spec) {
  std::string ports;
  for (const Json& container : Items(Member(spec, "containers"))) {
    for (const Json& port : Items(Member(container, "ports"))) {
      AddPort(Int32(Member(port, "containerPort")), Text(Member(port, "protocol")),
              Text(Member(port, "name")), ports);
    }
  }
  return ports;
}

void ReadPlacement(const Json& spec, ObjectFields& fields) {
  fields.pod_node = Text(Member(spec, "nodeName"));
  fields.pod_host_network = Member(spec, "hostNetwork").IsTrue();
}

std::string_view LiftedKey(BodyShape shape) {
  if (shape == BodyShape::kObject) return "";
  return shape == BodyShape::kList ? "items" : "object";
}

class JsonDecoder final : public Decoder {
 public:
  explicit JsonDecoder(DecodeOptions options)
      : options_(std::move(options)),
        framer_(
            LiftedKey(options_.shape), [this](std::string_view json) { return OnLifted(json); },
            [this](std::string_view json) { return OnEnvelope(json); }) {}

  absl::Status Feed(std::string_view bytes) override { return framer_.Feed(bytes); }

  absl::StatusOr<ListMeta> Finish() override {
    const bool complete = options_.shape == BodyShape::kWatch || saw_envelope_;
    if (!complete || !framer_.between_objects()) return CutShort();
    return list_;
  }

 private:
  absl::Status OnLifted(std::string_view json) {
    if (options_.shape == BodyShape::kList) return Decode(WatchEventType::kAdded, json);
    event_object_.assign(json);
    return absl::OkStatus();
  }

  absl::Status OnEnvelope(std::string_view json) {
    saw_envelope_ = true;
    if (options_.shape == BodyShape::kObject) return Decode(WatchEventType::kAdded, json);
    PODREG_ASSIGN_OR_RETURN(const Json* envelope, parser_.Parse(json));
    if (options_.shape == BodyShape::kList) {
      const Json& metadata = Member(*envelope, "metadata");
      list_.resource_version = Text(Member(metadata, "resourceVersion"));
      list_.continue_token = Text(Member(metadata, "continue"));
      return absl::OkStatus();
    }
    const std::string type(Text(Member(*envelope, "type")));
    if (type == "ERROR") {
      PODREG_ASSIGN_OR_RETURN(const Json* error, parser_.Parse(event_object_));
      return ServerError(Int32(Member(*error, "code")), Text(Member(*error, "message")));
    }
    PODREG_ASSIGN_OR_RETURN(const WatchEventType event, ParseEventType(type));
    absl::Status status = Decode(event, event_object_);
    event_object_.clear();
    return status;
  }

  absl::Status Decode(WatchEventType type, std::string_view json) {
    PODREG_ASSIGN_OR_RETURN(const Json* root, parser_.Parse(json));
    const Json& metadata = Member(*root, "metadata");
    ObjectFields fields{
        .namespace_name = Text(Member(metadata, "namespace")),
        .name = Text(Member(metadata, "name")),
        .uid = Text(Member(metadata, "uid")),
        .resource_version = Text(Member(metadata, "resourceVersion")),
        .deleting = Member(metadata, "deletionTimestamp").IsString(),
        .labels = Pairs(Member(metadata, "labels")),
        .created = static_cast<uint32_t>(UnixSeconds(Member(metadata, "creationTimestamp")))};
    const Resource& resource = options_.resource;
    std::string ports;
    if (options_.representation != Representation::kMetadata) {
      const Json& status = Member(*root, "status");
      fields.annotations = Pairs(Member(metadata, "annotations"));
      fields.replicas = Int32(Member(Member(*root, "spec"), "replicas"));
      fields.ready_replicas = Int32(Member(status, "readyReplicas"));
      if (resource.plural == "pods" && resource.group.empty()) {
        ReadPodStatus(status, Member(*root, "spec"), fields);
        if (options_.pod_ports) ports = PortsIn(Member(*root, "spec"));
        fields.pod_ports = ports;
        if (options_.pod_placement) ReadPlacement(Member(*root, "spec"), fields);
      }
    }
    std::string with_kind;
    if (options_.representation == Representation::kWhole) {
      fields.json = json;
      // The items of a built-in list lack what the same object has in an event.
      if (Member(*root, "kind").IsNull() && !resource.kind.empty()) {
        with_kind = Cat(R"({"kind":")", resource.kind, R"(","apiVersion":")", resource.group,
                        resource.group.empty() ? "" : "/", resource.version, "\",", json.substr(1));
        fields.json = with_kind;
      }
    }
    return Emit(options_, type, fields);
  }

  const DecodeOptions options_;
  JsonFramer framer_;
  JsonParser parser_;
  std::string event_object_;
  ListMeta list_;
  bool saw_envelope_ = false;
};

}  // namespace

std::unique_ptr<Decoder> MakeJsonDecoder(DecodeOptions options) {
  return std::make_unique<JsonDecoder>(std::move(options));
}

}  // namespace podreg::internal
