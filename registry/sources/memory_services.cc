#include "registry/sources/memory_services.h"

#include "client/base/deferred_log.h"
#include "client/base/strings.h"

namespace podreg::internal {

void MemoryServices::Put(const std::string& namespace_name, const std::string& name,
                         const PairChanges& annotations) {
  const ObjectKey key{namespace_name, name};
  while (!WriteIfUnchanged(key, store_->Find(key).get(), annotations).ok()) {
  }
}

absl::StatusOr<std::vector<ObjectPtr>> MemoryServices::List(const std::string& namespace_name,
                                                            const CallOptions& /*call*/) {
  std::vector<ObjectPtr> services = store_->List();
  std::erase_if(services,
                [&](const ObjectPtr& one) { return one->namespace_name() != namespace_name; });
  return services;
}

absl::Status MemoryServices::Annotate(const Object& listed, const PairChanges& annotations,
                                      const CallOptions& /*call*/) {
  return WriteIfUnchanged({listed.namespace_name(), listed.name()}, &listed, annotations);
}

absl::Status MemoryServices::Create(const std::string& namespace_name, const std::string& name,
                                    const PairChanges& annotations, const CallOptions& /*call*/) {
  return WriteIfUnchanged({namespace_name, name}, nullptr, annotations);
}

absl::Status MemoryServices::WriteIfUnchanged(const ObjectKey& key, const Object* expected,
                                              const PairChanges& annotations) {
  const DeferredLog log;
  const MutexLock lock(mutex_);
  if (store_->Find(key).get() != expected) return absl::AbortedError("the Service changed");
  Metadata next = expected != nullptr ? expected->annotations().ToMap() : Metadata();
  ApplyChanges(annotations, next);
  const auto& [namespace_name, name] = key;
  ++version_;
  store_->Put(std::make_shared<const Object>(
      ObjectFields{.namespace_name = namespace_name,
                   .name = name,
                   .resource_version = Cat(version_),
                   .annotations{next.begin(), next.end()},
                   .created = expected != nullptr ? expected->created() : version_}));
  return absl::OkStatus();
}

}  // namespace podreg::internal
