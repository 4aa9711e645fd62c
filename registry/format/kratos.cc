#include "registry/format/kratos.h"

#include <algorithm>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/base/file.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/format/encode.h"

namespace podreg::internal {
namespace {

// The protocols annotation holds podreg's whole record under this key, as a string. Kratos looks up
// only port numbers there, and replaces it all when it writes.
constexpr const char* kOurMember = "podreg";
constexpr const char* kProtocol = "protocol";
// Each node gets the pod's metadata, so the two multiply.
constexpr size_t kMaxCopiedBytes = 4 * kMiB;

// Each declared port, with the scheme that Kratos gives it if the annotation has none. Of two with
// one number, the first counts.
std::map<uint16_t, std::string_view> DeclaredPorts(const Object& pod) {
  std::map<uint16_t, std::string_view> ports;
  for (const absl::string_view port : absl::StrSplit(ToAbsl(pod.pod_ports()), ',')) {
    const std::vector<absl::string_view> parts = absl::StrSplit(port, '/');
    uint32_t number = 0;
    if (parts.size() != 3 || !absl::SimpleAtoi(parts[0], &number)) continue;
    if (number == 0 || number > UINT16_MAX) continue;
    const absl::string_view name = parts[2];
    ports.try_emplace(static_cast<uint16_t>(number),
                      ToStd(name.empty() ? parts[1] : name.substr(0, name.find('-'))));
  }
  return ports;
}

uint16_t PortOf(std::string_view address) {
  return SplitAddress(address).value_or(HostPort()).number;
}

absl::StatusOr<Metadata> StringsIn(std::string_view key, std::string_view text,
                                   RecordDecoder& decoder) {
  if (text.empty() || text == "nil" || text == "[]") return Metadata();
  absl::StatusOr<Metadata> strings = decoder.DecodeStrings(text);
  if (strings.ok()) return strings;
  return absl::DataLossError(
      Cat(key, " is not a JSON object of strings: ", strings.status().message()));
}

std::string ToJson(const Metadata& strings) {
  JsonWriter out;
  out.BeginObject();
  for (const auto& [key, value] : strings) out.Field(key, value);
  return out.EndObject().str();
}

// Kratos has one set for the pod: the version's, and over that what all the nodes agree on.
Metadata PodMetadata(const Service& service) {
  Metadata common = service.nodes.empty() ? Metadata() : service.nodes.front().metadata;
  common.erase(kProtocol);
  for (const Node& node : service.nodes) {
    std::erase_if(common, [&](const auto& pair) {
      const auto found = node.metadata.find(pair.first);
      return found == node.metadata.end() || found->second != pair.second;
    });
  }
  common.insert(service.metadata.begin(), service.metadata.end());
  return common;
}

// Kratos ignores the member, so one that makes no sense, or is for another name, counts as absent.
PackedRecord OurRecord(const Metadata& schemes, std::string_view name, RecordDecoder& decoder) {
  const auto text = schemes.find(kOurMember);
  if (text == schemes.end()) return {};
  const absl::StatusOr<PackedRecord*> record = decoder.Decode(text->second);
  return record.ok() && (*record)->name == name ? **record : PackedRecord();
}

}  // namespace

KratosEntry KratosEntry::On(const Object& pod) {
  const auto value = [](Object::Pairs pairs, std::string_view key) {
    return std::string(pairs.Find(key).value_or(""));
  };
  return {.id = value(pod.labels(), kKratosId),
          .name = value(pod.labels(), kKratosName),
          .version = value(pod.labels(), kKratosVersion),
          .metadata = value(pod.annotations(), kKratosMetadata),
          .protocols = value(pod.annotations(), kKratosProtocols)};
}

absl::StatusOr<KratosRecord> ReadKratos(const KratosEntry& entry, const Object& pod,
                                        RecordDecoder& decoder) {
  PODREG_ASSIGN_OR_RETURN(const Metadata metadata,
                          StringsIn(kKratosMetadata, entry.metadata, decoder));
  PODREG_ASSIGN_OR_RETURN(Metadata schemes, StringsIn(kKratosProtocols, entry.protocols, decoder));
  const std::map<uint16_t, std::string_view> ports = DeclaredPorts(pod);
  if (entry.metadata.size() * ports.size() > kMaxCopiedBytes) {
    return absl::DataLossError(Cat("its metadata, once for each of ", ports.size(),
                                   " ports, is past the limit of ", kMaxCopiedBytes / kMiB,
                                   " MiB"));
  }

  PackedRecord record = OurRecord(schemes, entry.name, decoder);
  // Our record says where each key belongs, unless someone has edited the annotation since.
  const bool ours_holds =
      !record.nodes.empty() && PodMetadata(record.ToRecord().service) == metadata;
  PackedMetadata of_version;
  PackedMetadata of_nodes;
  for (const auto& [key, value] : metadata) {
    // Replicas differ in weight, zone and the like, and a version has only one pod's metadata.
    (key.starts_with("podreg.") ? of_version : of_nodes).Append(key, value);
  }
  record.name = entry.name;
  record.version = entry.version;
  if (!ours_holds) record.metadata = std::move(of_version);

  std::map<uint16_t, PackedNode> our_nodes;
  for (PackedNode& node : std::exchange(record.nodes, {})) {
    const uint16_t port = PortOf(node.address);
    our_nodes.try_emplace(port, std::move(node));
  }
  std::vector<PackedNode> only_declared;
  for (const auto& [port, declared_scheme] : ports) {
    const auto ours = our_nodes.find(port);
    const bool is_ours = ours != our_nodes.end();
    PackedNode node;
    if (is_ours) {
      node = std::move(ours->second);
    } else {
      node.address = Cat(":", port);
    }
    if (!is_ours || !ours_holds) node.metadata = of_nodes;
    if (node.filled_in == Wildcard::kNone) node.filled_in = Wildcard::kFirstIp;
    const std::string& scheme = schemes[Cat(port)];
    node.metadata.Append(kProtocol, scheme.empty() ? declared_scheme : scheme);
    node.metadata.Normalize();
    (is_ours || !scheme.empty() ? record.nodes : only_declared).push_back(std::move(node));
  }
  const size_t given = record.nodes.empty() ? only_declared.size() : record.nodes.size();
  std::ranges::move(only_declared, std::back_inserter(record.nodes));
  return KratosRecord{.record = std::move(record), .given_nodes = given};
}

KratosEntry EncodeKratos(const Record& record, const Object& pod) {
  const Service& service = record.service;
  Metadata schemes{{kOurMember, EncodeRecord(record)}};
  for (const Node& node : service.nodes) {
    const std::string_view scheme = SchemeOf(service, node);
    if (!scheme.empty()) schemes[Cat(PortOf(node.address))] = scheme;
  }
  // Unlike the pod's name, its uid is always a label value.
  return {.id = std::string(pod.uid()),
          .name = service.name,
          .version = service.version,
          .metadata = ToJson(PodMetadata(service)),
          .protocols = ToJson(schemes)};
}

std::string_view SchemeOf(const Service& service, const Node& node) {
  for (const Metadata* metadata : {&node.metadata, &service.metadata}) {
    if (const auto found = metadata->find(kProtocol); found != metadata->end())
      return found->second;
  }
  return "";
}

bool DeclaresPort(const Object& pod, uint16_t port) { return DeclaredPorts(pod).contains(port); }

}  // namespace podreg::internal
