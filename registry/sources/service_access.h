// The Kubernetes Services that hold policies: in the API server, or in memory.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "podreg/registry/options.h"
#include "podreg/registry/service.h"
#include "registry/dialects/pod_edit.h"
#include "watcher/cache/store.h"

namespace podreg::internal {

// What a registry keeps of a Service. An item of a store.
struct Holder {
  std::string space;
  std::string own_name;
  uint32_t created = 0;
  // Those that are meant for podreg.
  Metadata annotations{};

  std::string_view namespace_name() const { return space; }
  std::string_view name() const { return own_name; }
  // To readers, a Service that takes over another's name is a change to it.
  static std::string_view uid() { return {}; }
  bool SameState(const Holder& other) const {
    return created == other.created && annotations == other.annotations;
  }
};

using HolderStore = StoreOf<Holder>;

// Thread-safe.
class ServiceAccess {
 public:
  // By namespace, which may be kAllNamespaces.
  using Stores = std::map<std::string, std::shared_ptr<HolderStore>>;

  virtual ~ServiceAccess() = default;

  virtual absl::StatusOr<Stores> AcquireStores(const HolderStore::Decoder& decoder) = 0;
  // Whether they cost nothing, so that they need not wait until a plan is made.
  virtual bool is_free() const { return false; }

  virtual absl::StatusOr<std::vector<ObjectPtr>> List(const std::string& namespace_name,
                                                      const CallOptions& call) = 0;

  // Both give Aborted if the Service is not as it was listed: changed, gone, or there.
  virtual absl::Status Annotate(const Object& listed, const PairChanges& annotations,
                                const CallOptions& call) = 0;
  virtual absl::Status Create(const std::string& namespace_name, const std::string& name,
                              const PairChanges& annotations, const CallOptions& call) = 0;
};

// `options` must have been through SetUpClient.
std::shared_ptr<ServiceAccess> MakeApiServerServices(const RegistryOptions& options);

}  // namespace podreg::internal
