// The entry of Kratos's Kubernetes registry: one service for each pod, in three labels and two
// annotations. It stores no address, as readers take the pod's IP and its declared ports.
#pragma once

#include <array>
#include <cstddef>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "podreg/client/object.h"
#include "registry/format/decode.h"

namespace podreg::internal {

inline constexpr std::string_view kKratosId = "kratos-service-id";
inline constexpr std::string_view kKratosName = "kratos-service-app";
inline constexpr std::string_view kKratosVersion = "kratos-service-version";
inline constexpr std::string_view kKratosMetadata = "kratos-service-metadata";
inline constexpr std::string_view kKratosProtocols = "kratos-service-protocols";

// The values under those keys. The default is what Kratos leaves when it deregisters.
struct KratosEntry {
  std::string id{};
  // Empty if there is no entry.
  std::string name{};
  std::string version{};
  std::string metadata = "{}";
  std::string protocols = "{}";

  // A missing key reads as empty.
  static KratosEntry On(const Object& pod);

  bool operator==(const KratosEntry&) const = default;
};

struct KratosRecord {
  // It has a node for each port that the pod declares. They are yet to be completed.
  PackedRecord record{};
  // So many nodes, from the first, are those that the writer gave. All, if it gave none.
  size_t given_nodes = 0;
};

// DataLoss for annotations that Kratos's readers refuse, or that are past the limit.
absl::StatusOr<KratosRecord> ReadKratos(const KratosEntry& entry, const Object& pod,
                                        RecordDecoder& decoder);

// The record's nodes must be on distinct ports.
KratosEntry EncodeKratos(const Record& record, const Object& pod);

// What Kratos's readers are to put before "://". Empty leaves that to the port's declaration.
std::string_view SchemeOf(const Service& service, const Node& node);

bool DeclaresPort(const Object& pod, uint16_t port);

}  // namespace podreg::internal
