#include "client/base/status.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/service_file.h"

namespace podreg::cli {
namespace {

using internal::Invalid;
using internal::Quote;

absl::StatusOr<Metadata> ParsePairs(const std::vector<std::string>& pairs) {
  Metadata metadata;
  for (const std::string& pair : pairs) {
    const size_t equals = pair.find('=');
    if (equals == 0 || equals == std::string::npos) {
      return Invalid("--meta takes KEY=VALUE, not ", Quote(pair));
    }
    metadata[pair.substr(0, equals)] = pair.substr(equals + 1);
  }
  return metadata;
}

}  // namespace

absl::StatusOr<std::vector<Service>> ServicesToRegister(const Arguments& arguments) {
  if (!arguments.file.empty()) return ReadServiceFile(arguments.file);
  if (arguments.name.empty() || arguments.addresses.empty()) {
    return Invalid("give a NAME and --address, or -f FILE");
  }
  if (!arguments.ids.empty() && arguments.ids.size() != arguments.addresses.size()) {
    return Invalid("give one --id for each --address, or none");
  }
  PODREG_ASSIGN_OR_RETURN(const Metadata metadata, ParsePairs(arguments.metadata));
  Service service{.name = arguments.name, .version = arguments.version};
  for (size_t i = 0; i < arguments.addresses.size(); ++i) {
    service.nodes.push_back({.id = arguments.ids.empty() ? "" : arguments.ids[i],
                             .address = arguments.addresses[i],
                             .metadata = metadata});
  }
  return std::vector{service};
}

absl::StatusOr<std::shared_ptr<Registry>> OpenForWriting(const Arguments& arguments) {
  RegistryOptions options = arguments.registry;
  if (!options.namespaces.empty()) {
    options.pod_namespace = options.namespaces.front();
    if (options.namespaces.size() > 1 || options.pod_namespace == kAllNamespaces) {
      return Invalid("a pod is in one namespace: give -n at most once, and no -A");
    }
  }
  return OpenRegistry("kubernetes", options);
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
