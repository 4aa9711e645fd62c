#include "client/base/status.h"
#include "podreg/registry/plan.h"
#include "registry/balance/pairs.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/text/service_file.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Invalid;
using internal::Quote;

absl::StatusOr<Metadata> ParsePairs(const char* option, const std::vector<std::string>& pairs) {
  Metadata metadata;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return Invalid(option, " takes KEY=VALUE, not ", Quote(pair));
    }
    metadata[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return metadata;
}

// `address` may end in "(KEY=VALUE,...)", whose pairs beat those of `common`.
absl::StatusOr<Node> ParseNode(const std::string& address, const Metadata& common) {
  std::string_view bare = address;
  absl::StatusOr<Metadata> own = internal::TakePairs(bare);
  if (own.ok() && bare.find('(') != std::string_view::npos) own = Invalid("a '(' is not closed");
  PODREG_RETURN_IF_ERROR(
      internal::Annotate(own.status(), Cat("the address ", Quote(address), " is malformed")));
  own->insert(common.begin(), common.end());
  return Node{.address = std::string(bare), .metadata = *std::move(own)};
}

void WarnOfMistakes(const Service& service) {
  for (const std::string& problem : MakePlan(Snapshot({service})).problems) {
    Log(LogLevel::kWarning, Cat("service ", Quote(service.name), ": ", problem));
  }
}

absl::StatusOr<std::vector<Service>> DescribedServices(const Arguments& arguments) {
  if (!arguments.file.empty()) return ReadServiceFile(arguments.file);
  if (arguments.name.empty() || arguments.addresses.empty()) {
    return Invalid("give a NAME and --address, or -f FILE");
  }
  if (!arguments.ids.empty() && arguments.ids.size() != arguments.addresses.size()) {
    return Invalid("give one --id for each --address, or none");
  }
  PODREG_ASSIGN_OR_RETURN(const Metadata metadata, ParsePairs("--meta", arguments.metadata));
  Service service{.name = arguments.name, .version = arguments.version};
  PODREG_ASSIGN_OR_RETURN(service.metadata,
                          ParsePairs("--service-meta", arguments.service_metadata));
  for (size_t i = 0; i < arguments.addresses.size(); ++i) {
    PODREG_ASSIGN_OR_RETURN(Node node, ParseNode(arguments.addresses[i], metadata));
    if (!arguments.ids.empty()) node.id = arguments.ids[i];
    service.nodes.push_back(std::move(node));
  }
  return std::vector{service};
}

}  // namespace

absl::StatusOr<std::vector<Service>> ServicesToRegister(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(std::vector<Service> services, DescribedServices(arguments));
  for (const Service& service : services) WarnOfMistakes(service);
  return services;
}

absl::StatusOr<RegistryOptions> OptionsForWriting(const Arguments& arguments) {
  RegistryOptions options = arguments.registry;
  if (!options.namespaces.empty()) {
    options.pod_namespace = options.namespaces.front();
    if (options.namespaces.size() > 1 || options.pod_namespace == kAllNamespaces) {
      return Invalid("a pod is in one namespace: give -n at most once, and no -A");
    }
  }
  return options;
}

absl::StatusOr<std::shared_ptr<Registry>> OpenForWriting(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const RegistryOptions options, OptionsForWriting(arguments));
  return OpenRegistry(arguments.backend, options);
}

absl::Status Register(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const std::vector<Service> services, ServicesToRegister(arguments));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenForWriting(arguments));
  PODREG_RETURN_IF_ERROR(registry->RegisterAll(services));
  for (const Service& service : services) Log(LogLevel::kInfo, "registered " + Quote(service.name));
  return absl::OkStatus();
}

absl::Status Deregister(const Arguments& arguments) {
  std::vector<Service> services{{.name = arguments.name}};
  for (const std::string& id : arguments.ids) services.front().nodes.push_back({.id = id});
  if (!arguments.file.empty()) {
    PODREG_ASSIGN_OR_RETURN(services, ReadServiceFile(arguments.file));
  } else if (arguments.name.empty()) {
    return Invalid("give a NAME, or -f FILE");
  }
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenForWriting(arguments));
  for (const Service& service : services) PODREG_RETURN_IF_ERROR(registry->Deregister(service));
  return absl::OkStatus();
}

}  // namespace podreg::cli
