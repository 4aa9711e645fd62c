// Turns a response body into objects as it arrives, whatever its encoding.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/client/client.h"

namespace podreg::internal {

enum class BodyShape { kObject, kList, kWatch };

struct DecodeOptions {
  BodyShape shape = BodyShape::kObject;
  Resource resource{};
  Representation representation = Representation::kSlim;
  // A lone object and the items of a list come as kAdded.
  std::function<void(WatchEventType, ObjectPtr)> on_object{};
  bool pod_ports = false;
  bool pod_placement = false;
};

struct ListMeta {
  std::string resource_version{};
  std::string continue_token{};
};

// It holds at most one object's bytes. Errors are DataLoss for a malformed body, ResourceExhausted
// past a limit, or the server's own from an ERROR event; after one, the decoder is spent.
class Decoder {
 public:
  virtual ~Decoder() = default;

  // The body may be split anywhere.
  virtual absl::Status Feed(std::string_view bytes) = 0;

  // Unavailable if the body was cut short. The result is empty unless the body is a list.
  virtual absl::StatusOr<ListMeta> Finish() = 0;
};

inline constexpr std::string_view kJsonType = "application/json";
inline constexpr std::string_view kProtobufType = "application/vnd.kubernetes.protobuf";
inline constexpr std::string_view kProtobufMagic{"k8s\0", 4};

std::unique_ptr<Decoder> MakeJsonDecoder(DecodeOptions options);

// For slim pods only.
std::unique_ptr<Decoder> MakeProtobufDecoder(DecodeOptions options);

// Empty if `body` is not a Status.
std::string ProtobufStatusMessage(std::string_view body);

// Chooses by the response's Content-Type.
absl::StatusOr<std::unique_ptr<Decoder>> MakeDecoder(std::string_view content_type,
                                                     DecodeOptions options);

// What the encodings have in common.
struct ContainerStatus {
  bool init = false;
  int32_t restarts = 0;
  std::string_view id{};
  // In Unix seconds. Unset unless it is running.
  std::optional<int64_t> started{};
  // Whether its state is waiting or terminated.
  bool stopped = false;
};
void AddContainer(const ContainerStatus& container, ObjectFields& pod);
struct PodCondition {
  std::string_view type{};
  bool holds = false;
  std::string_view reason{};
  // In Unix seconds. It is read only for a "Ready" that holds.
  int64_t since = 0;
};
// `gates` gives the condition types of the pod's readiness gates. It is seldom called.
void SetReadiness(std::span<const PodCondition> conditions,
                  const std::function<std::vector<std::string_view>()>& gates, ObjectFields& pod);
// Appends to the text of Object::pod_ports().
void AddPort(int32_t number, std::string_view protocol, std::string_view name, std::string& ports);
absl::StatusOr<WatchEventType> ParseEventType(std::string_view type);
absl::Status Emit(const DecodeOptions& options, WatchEventType type, const ObjectFields& fields);
absl::Status ObjectTooLarge();
absl::Status CutShort();

}  // namespace podreg::internal
