#include "client/decode/decoder.h"

#include <algorithm>

#include "client/base/hash.h"
#include "client/base/status.h"
#include "client/decode/limits.h"

namespace podreg::internal {

absl::StatusOr<std::unique_ptr<Decoder>> MakeDecoder(std::string_view content_type,
                                                     DecodeOptions options) {
  if (content_type.starts_with(kJsonType)) return MakeJsonDecoder(std::move(options));
  if (content_type.starts_with(kProtobufType)) return MakeProtobufDecoder(std::move(options));
  return absl::UnavailableError(Cat("the answer has the type ", Quote(content_type),
                                    ", so it is not an API server's; is a proxy in the way?"));
}

void AddContainer(const ContainerStatus& container, ObjectFields& pod) {
  pod.pod_restarts += container.restarts;
  // A finished init container's id may be forgotten, which is no restart.
  if (!container.id.empty() && (!container.init || container.started)) {
    pod.pod_containers += StableHash(container.id);
  }
  if (container.stopped && !container.init && !container.id.empty()) ++pod.pod_stopped_containers;
  pod.pod_last_start =
      std::max(pod.pod_last_start, static_cast<uint32_t>(container.started.value_or(0)));
}

void SetReadiness(std::span<const PodCondition> conditions,
                  const std::function<std::vector<std::string_view>()>& gates, ObjectFields& pod) {
  const auto find = [&](std::string_view type) {
    const auto found = std::ranges::find(conditions, type, &PodCondition::type);
    return found == conditions.end() ? PodCondition() : *found;
  };
  const PodCondition ready = find("Ready");
  pod.pod_ready = ready.holds;
  pod.pod_ready_since = static_cast<uint32_t>(std::clamp<int64_t>(ready.since, 0, UINT32_MAX));
  // The kubelet gives this reason until it has seen the last gate pass.
  pod.pod_silent = !ready.holds && ready.reason != "ReadinessGatesNotReady" &&
                   find("ContainersReady").holds &&
                   std::ranges::all_of(gates(), [&](auto gate) { return find(gate).holds; });
}

void AddPort(int32_t number, std::string_view protocol, std::string_view name, std::string& ports) {
  ports += Cat(ports.empty() ? "" : ",", number, "/", protocol, "/", name);
}

absl::StatusOr<WatchEventType> ParseEventType(std::string_view type) {
  if (type == "MODIFIED") return WatchEventType::kModified;
  if (type == "ADDED") return WatchEventType::kAdded;
  if (type == "DELETED") return WatchEventType::kDeleted;
  if (type == "BOOKMARK") return WatchEventType::kBookmark;
  return absl::DataLossError(Cat("an event has the unknown type ", Quote(type)));
}

absl::Status Emit(const DecodeOptions& options, WatchEventType type, const ObjectFields& fields) {
  if (fields.name.empty() && type != WatchEventType::kBookmark) {
    return absl::DataLossError("an object has no name");
  }
  if (fields.resource_version.empty() && options.shape == BodyShape::kWatch) {
    return absl::DataLossError("an event has no resourceVersion");
  }
  options.on_object(type, std::make_shared<const Object>(fields));
  return absl::OkStatus();
}

absl::Status ObjectTooLarge() {
  return absl::ResourceExhaustedError(
      Cat("an object is larger than the limit of ", kMaxObjectBytes / kMiB, " MiB"));
}

absl::Status CutShort() { return absl::UnavailableError("the response was cut short"); }

}  // namespace podreg::internal
