#include "registry/dialects/kratos.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "client/base/digest.h"
#include "client/base/file.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "registry/dialects/kratos_ports.h"
#include "registry/format/encode.h"
#include "registry/format/fence.h"
#include "registry/format/node.h"

namespace podreg::internal {
namespace {

constexpr std::string_view kKratosId = "kratos-service-id";
constexpr std::string_view kKratosName = "kratos-service-app";
constexpr std::string_view kKratosVersion = "kratos-service-version";
constexpr std::string_view kKratosMetadata = "kratos-service-metadata";
constexpr std::string_view kKratosProtocols = "kratos-service-protocols";
// The protocols annotation holds podreg's whole record under this key, as a string. Kratos looks up
// only port numbers there, and replaces it all when it writes.
constexpr const char* kOurMember = "podreg";
constexpr const char* kProtocol = "protocol";
// Each node gets the pod's metadata, so the two multiply.
constexpr size_t kMaxCopiedBytes = 4 * kMiB;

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

// Empty unless Kratos's readers would refuse what podreg reads as text.
std::string WarnOfUnquoted(std::string_view text, const Object& pod) {
  JsonParser parser;
  const absl::StatusOr<const Json*> json = parser.Parse(text);
  for (const auto& [key, value] : json.ok() ? Members(**json) : std::span<const Json::Member>()) {
    if (!value.IsNumber() && !value.IsBool()) continue;
    return Cat("the kratos entry on pod ", pod.namespace_name(), "/", pod.name(),
               ": put the value of ", Quote(Text(key)),
               " in quotes, or Kratos's watchers will panic");
  }
  return "";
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

// The values under the five keys. The default is what Kratos leaves when it deregisters.
struct KratosEntry {
  std::string_view id{};
  // Empty if there is no entry.
  std::string_view name{};
  std::string_view version{};
  std::string_view metadata = "{}";
  std::string_view protocols = "{}";

  bool operator==(const KratosEntry&) const = default;
};

template <typename Pairs, typename Get>
KratosEntry EntryIn(const Pairs& labels, const Pairs& annotations, const Get& get) {
  return {.id = get(labels, kKratosId),
          .name = get(labels, kKratosName),
          .version = get(labels, kKratosVersion),
          .metadata = get(annotations, kKratosMetadata),
          .protocols = get(annotations, kKratosProtocols)};
}

KratosEntry EntryOn(const Object& pod) {
  return EntryIn(pod.labels(), pod.annotations(),
                 [](Object::Pairs pairs, auto key) { return pairs.Find(key).value_or(""); });
}

KratosEntry EntryOn(const PodEdit& edit) {
  return EntryIn(edit.labels, edit.annotations, std::mem_fn(&EditedPairs::Get));
}

void SetEntry(const KratosEntry& entry, PodEdit& edit) {
  if (entry == EntryOn(edit)) return;
  edit.labels.Set(kKratosId, entry.id);
  edit.labels.Set(kKratosName, entry.name);
  edit.labels.Set(kKratosVersion, entry.version);
  edit.annotations.Set(kKratosMetadata, entry.metadata);
  edit.annotations.Set(kKratosProtocols, entry.protocols);
}

struct KratosRecord {
  // It has a node for each port that the pod declares. They are yet to be completed.
  PackedRecord record{};
  // So many nodes, from the first, are those that the writer gave. All, if it gave none.
  size_t given_nodes = 0;
};

// DataLoss for annotations that cannot be read, or that are past the limit.
absl::StatusOr<KratosRecord> ReadKratos(const KratosEntry& entry, const Object& pod,
                                        RecordDecoder& decoder) {
  PODREG_ASSIGN_OR_RETURN(const Metadata metadata,
                          StringsIn(kKratosMetadata, entry.metadata, decoder));
  PODREG_ASSIGN_OR_RETURN(const Metadata schemes,
                          StringsIn(kKratosProtocols, entry.protocols, decoder));
  const std::vector<DeclaredPort> ports = DeclaredPorts(pod);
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
  const auto was_given = [&](uint16_t port) { return our_nodes.contains(port); };
  std::vector<PackedNode> only_declared;
  for (const auto& [port, use] : UsesOf(ports, schemes, was_given)) {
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
    node.metadata.Append(kProtocol, use.protocol);
    if (!use.transport.empty()) node.metadata.Append("transport", use.transport);
    node.metadata.Normalize();
    (use.stated ? record.nodes : only_declared).push_back(std::move(node));
  }
  const size_t given = record.nodes.empty() ? only_declared.size() : record.nodes.size();
  std::ranges::move(only_declared, std::back_inserter(record.nodes));
  return KratosRecord{.record = std::move(record), .given_nodes = given};
}

std::string_view ValueOf(const char* key, const Service& service, const Node& node) {
  for (const Metadata* metadata : {&node.metadata, &service.metadata}) {
    if (const auto found = metadata->find(key); found != metadata->end()) return found->second;
  }
  return "";
}

// What Kratos's readers are to put before "://". Empty leaves that to the port's declaration.
std::string_view SchemeOf(const Service& service, const Node& node) {
  return ValueOf(kProtocol, service, node);
}

absl::Status CheckWeight(std::string_view weight) {
  // Every reader ignores what is no number at all.
  if (std::ranges::all_of(weight, absl::ascii_isdigit) ||
      std::ranges::none_of(weight, absl::ascii_isdigit))
    return absl::OkStatus();
  return Invalid("the weight ", Quote(weight), " is not a whole number, so Kratos's clients ",
                 "would take it for their default of 100");
}

// Letters, digits and `punctuation`.
bool IsMadeOf(std::string_view text, std::string_view punctuation) {
  return std::ranges::all_of(text, [&](char c) {
    return absl::ascii_isalnum(static_cast<unsigned char>(c)) ||
           punctuation.find(c) != std::string_view::npos;
  });
}

absl::Status CheckLabelValue(std::string_view what, std::string_view value) {
  constexpr size_t kLongest = 63;
  if (value.empty() || (value.size() <= kLongest && IsMadeOf(value, "-_.") &&
                        IsMadeOf(std::string{value.front(), value.back()}, ""))) {
    return absl::OkStatus();
  }
  return Invalid(what, " ", Quote(value),
                 " is no label value, which the kratos dialect needs: use at most ", kLongest,
                 " ASCII letters, digits, '-', '_' and '.', with a letter or digit at each end");
}

// Whether Kratos's readers would form the address of each node, which must be complete.
absl::Status CheckAddresses(const Service& service, const Object& pod) {
  const std::vector<DeclaredPort> declared = DeclaredPorts(pod);
  for (const Node& node : service.nodes) {
    const std::string host = node.host();
    // A wildcard is left only while the pod has no IP.
    if (host != pod.pod_ip() && !HasWildcardHost(node.address)) {
      return Invalid("the host ", Quote(host), " is not the pod's first IP, which is all that the ",
                     "kratos dialect can hold; write the address as \":", node.port(), "\"");
    }
    if (std::ranges::count(declared, node.port(), &DeclaredPort::number) > 0) continue;
    return Invalid("the port ", node.port(),
                   " is not declared, and Kratos's readers find no other; ",
                   "add it to the pod as a containerPort");
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status KratosFormat::CheckName(std::string_view service) const {
  return CheckLabelValue("the name", service);
}

std::string_view KratosNameOn(const Object& pod) {
  return pod.labels().Find(kKratosName).value_or("");
}

std::string KratosFormat::LabelSelector(std::string_view key_name) const {
  // Kratos deregisters by setting the label to "".
  return key_name.empty() ? Cat(kKratosName, ",", kKratosName, "!=")
                          : Cat(kKratosName, "=", key_name);
}

StoredEntries KratosFormat::Find(const Object& pod) const {
  const auto [id, service, version, metadata, protocols] = EntryOn(pod);
  if (service.empty()) return {};
  return {
      {.key_name = service, .digest = Digest(id, version, metadata, protocols, pod.pod_ports())}};
}

EntryReading KratosFormat::Read(const Object& pod, const StoredEntry& /*entry*/,
                                RecordDecoder& decoder) const {
  absl::StatusOr<KratosRecord> read = ReadKratos(EntryOn(pod), pod, decoder);
  if (!read.ok()) {
    return {.fault = Cat("it is skipped: ", read.status().message()),
            .warning = Cat("skipping the kratos entry on pod ", pod.namespace_name(), "/",
                           pod.name(), ": ", read.status().message())};
  }
  PackedRecord* record = decoder.Keep(std::move(read->record));
  if (!record->nodes.empty())
    return {.record = record, .warning = WarnOfUnquoted(EntryOn(pod).metadata, pod)};
  return {.record = record,
          .fault = "the pod declares no containerPort, and this dialect has a node for each"};
}

absl::Status KratosFormat::Check(const Service& service) const {
  PODREG_RETURN_IF_ERROR(CheckLabelValue("the version", service.version));
  std::set<uint16_t> ports;
  for (const Node& node : service.nodes) {
    PODREG_RETURN_IF_ERROR(CheckWeight(ValueOf("weight", service, node)));
    if (!ports.insert(node.port()).second) {
      return Invalid("two nodes have the port ", node.port(),
                     ", and the kratos dialect holds one for each port of the pod");
    }
    // One endpoint that is no URL makes Kratos's clients skip the whole pod.
    const std::string_view scheme = SchemeOf(service, node);
    if (scheme.empty() ||
        (absl::ascii_isalpha(static_cast<unsigned char>(scheme[0])) && IsMadeOf(scheme, "+-."))) {
      continue;
    }
    return Invalid(
        "the protocol ", Quote(scheme),
        " is no URL scheme, which the kratos dialect needs; use one such as grpc or http");
  }
  return absl::OkStatus();
}

absl::Status KratosFormat::CheckTogether(std::span<const Service> services) const {
  if (services.size() <= 1) return absl::OkStatus();
  return Invalid(Quote(services[1].name), " would be a second service beside ",
                 Quote(services[0].name), ", and in the kratos dialect a pod holds one");
}

std::optional<Record> KratosFormat::Holder(const PodEdit& edit, const std::string& service) const {
  const KratosEntry entry = EntryOn(edit);
  if (entry.name.empty()) return std::nullopt;
  RecordDecoder decoder;
  if (const auto read = ReadKratos(entry, edit.pod, decoder); read.ok()) {
    return read->record.ToRecord();
  }
  if (entry.name == service) return std::nullopt;
  // The label alone says that another service has the pod.
  return Record{.service = {.name = std::string(entry.name)}};
}

absl::Status KratosFormat::Put(const Record& record, PodEdit& edit) const {
  const Service& service = record.service;
  const std::string_view holder = EntryOn(edit).name;
  if (!holder.empty() && holder != service.name) {
    return Invalid("it would be a second service beside ", Quote(holder),
                   ", and in the kratos dialect a pod holds one; deregister that first");
  }
  PODREG_RETURN_IF_ERROR(CheckAddresses(service, edit.pod));
  Metadata schemes{{kOurMember, EncodeRecord(record)}};
  for (const Node& node : service.nodes) {
    const std::string_view scheme = SchemeOf(service, node);
    if (!scheme.empty()) schemes[Cat(PortOf(node.address))] = scheme;
  }
  const std::string metadata = JsonWriter().Strings(PodMetadata(service)).str();
  const std::string protocols = JsonWriter().Strings(schemes).str();
  // Unlike the pod's name, its uid is always a label value.
  const KratosEntry entry{edit.pod.uid(), service.name, service.version, metadata, protocols};
  // Readers have a limit of their own.
  RecordDecoder decoder;
  const absl::Status readable = ReadKratos(entry, edit.pod, decoder).status();
  if (!readable.ok()) return Invalid(readable.message());
  SetEntry(entry, edit);
  return absl::OkStatus();
}

absl::Status KratosFormat::Remove(const Service& service, const std::string& owner,
                                  PodEdit& edit) const {
  if (EntryOn(edit).name != service.name) return absl::OkStatus();
  RecordDecoder decoder;
  const absl::StatusOr<KratosRecord> stored = ReadKratos(EntryOn(edit), edit.pod, decoder);
  if (stored.ok() && !MayRemove(owner, stored->record.stamp)) return absl::OkStatus();
  if (!service.nodes.empty()) {
    if (!stored.ok()) return absl::OkStatus();
    Record declared = stored->record.ToRecord();
    Record given = declared;
    given.service.nodes.resize(stored->given_nodes);
    if (!RemoveNodes(service.nodes, edit.pod, declared)) return absl::OkStatus();
    RemoveNodes(service.nodes, edit.pod, given);
    if (!given.service.nodes.empty()) {
      return Invalid("the node on port ", given.service.nodes.front().port(),
                     " would stay, and the kratos dialect lists all of a pod's ports or none; ",
                     "deregister the whole service");
    }
  }
  SetEntry({}, edit);
  return absl::OkStatus();
}

}  // namespace podreg::internal
