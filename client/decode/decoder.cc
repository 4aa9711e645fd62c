#include "client/decode/decoder.h"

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
  pod.pod_last_start =
      std::max(pod.pod_last_start, static_cast<uint32_t>(container.started.value_or(0)));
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
