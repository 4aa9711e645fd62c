// Kubernetes' protobuf encoding. A body is the magic and then Unknown{typeMeta=1, raw=2}. A watch
// frame is a 4-byte length and then WatchEvent{type=1, object=2{raw=1}}, whose raw is such a body.
// Field numbers are those of generated.proto in k8s.io/api and k8s.io/apimachinery.
#include <algorithm>
#include <optional>

#include "absl/container/inlined_vector.h"
#include "client/base/status.h"
#include "client/decode/decoder.h"
#include "client/decode/limits.h"
#include "client/decode/server_error.h"
#include "protozero/pbf_reader.hpp"

namespace podreg::internal {
namespace {

using protozero::pbf_reader;

constexpr uint32_t Bytes(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited);
}

constexpr uint32_t Varint(uint32_t field) {
  return protozero::tag_and_type(field, protozero::pbf_wire_type::varint);
}

pbf_reader Reader(std::string_view message) { return {message.data(), message.size()}; }

std::string_view View(pbf_reader& reader) {
  const protozero::data_view view = reader.get_view();
  return {view.data(), view.size()};
}

// Fields 1 and 2: a map entry, and several small messages too.
KeyValue FirstTwo(std::string_view message) {
  KeyValue pair;
  for (pbf_reader reader = Reader(message); reader.next();) {
    switch (reader.tag_and_type()) {
      case Bytes(1): pair.first = View(reader); break;
      case Bytes(2): pair.second = View(reader); break;
      default: reader.skip();
    }
  }
  return pair;
}

std::string_view BytesField(std::string_view message, uint32_t field) {
  pbf_reader reader = Reader(message);
  return reader.next(field, protozero::pbf_wire_type::length_delimited) ? View(reader) : "";
}

int32_t IntField(std::string_view message, uint32_t field) {
  pbf_reader reader = Reader(message);
  return reader.next(field, protozero::pbf_wire_type::varint) ? reader.get_int32() : 0;
}

std::string_view Unwrap(std::string_view body) {
  if (!body.starts_with(kProtobufMagic)) throw protozero::exception();
  return BytesField(body.substr(kProtobufMagic.size()), 2);
}

// Time{seconds=1}
int64_t UnixSeconds(std::string_view time) {
  pbf_reader reader = Reader(time);
  return reader.next(1, protozero::pbf_wire_type::varint) ? reader.get_int64() : 0;
}

void ReadMetadata(std::string_view message, ObjectFields& fields) {
  for (pbf_reader reader = Reader(message); reader.next();) {
    switch (reader.tag_and_type()) {
      case Bytes(1): fields.name = View(reader); break;
      case Bytes(3): fields.namespace_name = View(reader); break;
      case Bytes(5): fields.uid = View(reader); break;
      case Bytes(6): fields.resource_version = View(reader); break;
      case Bytes(8): fields.created = static_cast<uint32_t>(UnixSeconds(View(reader))); break;
      case Bytes(9): fields.deleting = !View(reader).empty(); break;
      case Bytes(11): fields.labels.push_back(FirstTwo(View(reader))); break;
      case Bytes(12): fields.annotations.push_back(FirstTwo(View(reader))); break;
      default: reader.skip();
    }
  }
}

// ContainerState{waiting=1, running=2{startedAt=1}, terminated=3}
void ReadState(std::string_view state, ContainerStatus& container) {
  for (pbf_reader reader = Reader(state); reader.next();) {
    switch (reader.tag_and_type()) {
      case Bytes(2): container.started = UnixSeconds(BytesField(View(reader), 1)); break;
      case Bytes(1):
      case Bytes(3): container.stopped = true; [[fallthrough]];
      default: reader.skip();
    }
  }
}

// PodCondition{type=1, status=2, lastTransitionTime=4, reason=5}
PodCondition ReadCondition(std::string_view message) {
  const auto [type, status] = FirstTwo(message);
  if (status != "True") return {.type = type, .reason = BytesField(message, 5)};
  return {.type = type,
          .holds = true,
          .since = type == "Ready" ? UnixSeconds(BytesField(message, 4)) : 0};
}

// PodSpec{readinessGates=28{conditionType=1}}
std::vector<std::string_view> GatesIn(std::string_view spec) {
  std::vector<std::string_view> gates;
  for (pbf_reader reader = Reader(spec);
       reader.next(28, protozero::pbf_wire_type::length_delimited);)
    gates.push_back(BytesField(View(reader), 1));
  return gates;
}

void ReadContainer(std::string_view message, bool init, ObjectFields& fields) {
  ContainerStatus container{.init = init};
  for (pbf_reader reader = Reader(message); reader.next();) {
    switch (reader.tag_and_type()) {
      case Bytes(2): ReadState(View(reader), container); break;
      case Varint(5): container.restarts = reader.get_int32(); break;
      case Bytes(8): container.id = View(reader); break;
      default: reader.skip();
    }
  }
  AddContainer(container, fields);
}

void ReadPodStatus(std::string_view pod, ObjectFields& fields) {
  int ips = 0;
  absl::InlinedVector<PodCondition, 8> conditions;
  for (pbf_reader reader = Reader(BytesField(pod, 3)); reader.next();) {
    switch (reader.tag_and_type()) {
      case Bytes(1): fields.pod_phase = View(reader); break;
      case Bytes(2): conditions.push_back(ReadCondition(View(reader))); break;
      case Bytes(6): fields.pod_ip = View(reader); break;
      case Bytes(8): ReadContainer(View(reader), false, fields); break;
      case Bytes(10): ReadContainer(View(reader), true, fields); break;
      case Bytes(12):
        if (const std::string_view ip = View(reader); ++ips == 2)
          fields.pod_second_ip = BytesField(ip, 1);
        break;
      default: reader.skip();
    }
  }
  SetReadiness(conditions, [&] { return GatesIn(BytesField(pod, 2)); }, fields);
}

// PodSpec{containers=2{ports=6{name=1, containerPort=3, protocol=4}}}
std::string PortsIn(std::string_view spec) {
  constexpr auto kMessage = protozero::pbf_wire_type::length_delimited;
  std::string ports;
  for (pbf_reader containers = Reader(spec); containers.next(2, kMessage);) {
    for (pbf_reader container = Reader(View(containers)); container.next(6, kMessage);) {
      const std::string_view port = View(container);
      AddPort(IntField(port, 3), BytesField(port, 4), BytesField(port, 1), ports);
    }
  }
  return ports;
}

// PodSpec{nodeName=10, hostNetwork=11}
void ReadPlacement(std::string_view spec, ObjectFields& fields) {
  fields.pod_node = BytesField(spec, 10);
  fields.pod_host_network = IntField(spec, 11) != 0;
}

class ProtobufDecoder final : public Decoder {
 public:
  explicit ProtobufDecoder(DecodeOptions options) : options_(std::move(options)) {}

  absl::Status Feed(std::string_view bytes) override {
    try {
      // Only a unit that straddles two reads is copied.
      while (!bytes.empty()) {
        if (!partial_.empty()) {
          const size_t count = std::min(wanted_ - partial_.size(), bytes.size());
          partial_.append(bytes.substr(0, count));
          bytes.remove_prefix(count);
        }
        const std::string_view available = partial_.empty() ? bytes : partial_;
        wanted_ = UnitSize(available);
        if (wanted_ > kMaxObjectBytes) return ObjectTooLarge();
        if (wanted_ <= available.size()) {
          PODREG_RETURN_IF_ERROR(ReadUnit(available.substr(0, wanted_)));
          partial_.empty() ? bytes.remove_prefix(wanted_) : partial_.clear();
        } else if (partial_.empty()) {
          partial_.assign(std::exchange(bytes, {}));
        }
      }
      return absl::OkStatus();
    } catch (const protozero::exception&) {
      return absl::DataLossError("the response is not valid protobuf");
    }
  }

  absl::StatusOr<ListMeta> Finish() override {
    const bool complete = options_.shape == BodyShape::kWatch || (saw_raw_ && list_left_ == 0);
    if (!complete || !partial_.empty()) return CutShort();
    return list_;
  }

 private:
  static constexpr size_t kFrameHeaderBytes = 4;

  struct FieldHeader {
    uint32_t tag;
    size_t size;
    uint64_t content_size;
  };

  static std::optional<FieldHeader> ReadHeader(std::string_view bytes) {
    const char* position = bytes.data();
    const char* end = position + bytes.size();
    // Asking first spares an exception for each header that is split.
    const auto last_bytes = std::ranges::count_if(
        bytes.substr(0, 2 * size_t{protozero::max_varint_length}),
        [](char byte) { return (static_cast<unsigned char>(byte) & 0x80U) == 0; });
    if (last_bytes < 2 && bytes.size() < 2 * size_t{protozero::max_varint_length}) return {};
    const auto tag = static_cast<uint32_t>(protozero::decode_varint(&position, end));
    const uint64_t value = protozero::decode_varint(&position, end);
    const bool is_varint = tag == Varint(tag >> 3U);
    if (!is_varint && tag != Bytes(tag >> 3U)) throw protozero::exception();
    return FieldHeader{tag, static_cast<size_t>(position - bytes.data()), is_varint ? 0 : value};
  }

  // The list is too large to gather, so its header alone is a unit, and its fields follow.
  bool OpensList(const FieldHeader& header) const {
    return options_.shape == BodyShape::kList && list_left_ == 0 && header.tag == Bytes(2);
  }

  // The size of the frame, magic or field that `bytes` starts with, or a lower bound that is
  // greater than bytes.size().
  size_t UnitSize(std::string_view bytes) const {
    if (options_.shape == BodyShape::kWatch) {
      if (bytes.size() < kFrameHeaderBytes) return kFrameHeaderBytes;
      size_t length = 0;
      for (const char byte : bytes.substr(0, kFrameHeaderBytes)) {
        length = (length << 8U) | static_cast<unsigned char>(byte);
      }
      return kFrameHeaderBytes + length;
    }
    if (!saw_magic_) return kProtobufMagic.size();
    const std::optional<FieldHeader> header = ReadHeader(bytes);
    if (!header) return bytes.size() + 1;
    if (OpensList(*header)) return header->size;
    return header->size + std::min<uint64_t>(header->content_size, kMaxObjectBytes);
  }

  absl::Status ReadUnit(std::string_view unit) {
    if (options_.shape == BodyShape::kWatch) return ReadEvent(unit.substr(kFrameHeaderBytes));
    if (!std::exchange(saw_magic_, true)) {
      if (unit != kProtobufMagic) throw protozero::exception();
      return absl::OkStatus();
    }
    const std::optional<FieldHeader> header = ReadHeader(unit);
    if (!header) throw protozero::exception();
    const std::string_view content = unit.substr(header->size);
    if (list_left_ == 0) {
      if (header->tag != Bytes(2)) return absl::OkStatus();
      saw_raw_ = true;
      if (!OpensList(*header)) return ReadPod(WatchEventType::kAdded, content);
      list_left_ = header->content_size;
      return absl::OkStatus();
    }
    if (unit.size() > list_left_) throw protozero::exception();
    list_left_ -= unit.size();
    if (header->tag == Bytes(2)) return ReadPod(WatchEventType::kAdded, content);
    if (header->tag == Bytes(1)) {
      list_.resource_version = BytesField(content, 2);
      list_.continue_token = BytesField(content, 3);
    }
    return absl::OkStatus();
  }

  absl::Status ReadEvent(std::string_view event) {
    const auto [type, extension] = FirstTwo(event);
    const std::string_view object = Unwrap(BytesField(extension, 1));
    if (type == "ERROR") return ServerError(IntField(object, 6), BytesField(object, 3));
    PODREG_ASSIGN_OR_RETURN(const WatchEventType parsed, ParseEventType(type));
    return ReadPod(parsed, object);
  }

  absl::Status ReadPod(WatchEventType type, std::string_view pod) {
    fields_.labels.clear();
    fields_.annotations.clear();
    fields_ = {.labels = std::move(fields_.labels), .annotations = std::move(fields_.annotations)};
    ReadMetadata(BytesField(pod, 1), fields_);
    ReadPodStatus(pod, fields_);
    if (options_.pod_ports) {
      ports_ = PortsIn(BytesField(pod, 2));
      fields_.pod_ports = ports_;
    }
    if (options_.pod_placement) ReadPlacement(BytesField(pod, 2), fields_);
    return Emit(options_, type, fields_);
  }

  const DecodeOptions options_;
  // Kept between pods for its vectors' memory.
  ObjectFields fields_;
  std::string ports_;
  std::string partial_;
  size_t wanted_ = 0;
  bool saw_magic_ = false;
  bool saw_raw_ = false;
  uint64_t list_left_ = 0;
  ListMeta list_;
};

}  // namespace

std::unique_ptr<Decoder> MakeProtobufDecoder(DecodeOptions options) {
  return std::make_unique<ProtobufDecoder>(std::move(options));
}

std::string ProtobufStatusMessage(std::string_view body) {
  try {
    return std::string(BytesField(Unwrap(body), 3));
  } catch (const protozero::exception&) {
    return "";
  }
}

}  // namespace podreg::internal
