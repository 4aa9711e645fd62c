// The present assignment of each name that some client wants, built once for all of them.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "podreg/grpc/xds_server.h"
#include "registry/balance/target.h"

namespace podreg::internal {

// Its caller holds the mutex that it was given for every call but Start and the destructor.
class Catalog {
 public:
  class Reader {
   public:
    virtual ~Reader() = default;
    // There may be something new to send. The mutex is held.
    virtual void Flush() = 0;
  };

  // Destroy these only after releasing the mutex: their callbacks take it.
  using Retired = std::vector<Subscription>;

  Catalog(std::shared_ptr<Registry> registry, XdsServerOptions options, std::mutex& mutex)
      : registry_(std::move(registry)), options_(std::move(options)), mutex_(mutex) {}
  ~Catalog();

  absl::Status Start();

  // Whether anything at all may be sent.
  bool ready() const { return all_synced_ || !options_.follow_all; }

  // A reader that has joined is flushed when the catalog becomes ready.
  absl::Status Join(Reader& reader);
  void Leave(Reader& reader) { readers_.erase(&reader); }
  size_t reader_count() const { return readers_.size(); }

  absl::Status Subscribe(const std::string& name, Reader& reader);
  void Unsubscribe(const std::string& name, Reader& reader, Retired& retired);

  // Null until the service has synced. The pointer changes only when the content does.
  std::shared_ptr<const std::string> Assignment(const std::string& name) const;

 private:
  struct Resource {
    Target target;
    std::set<Reader*> readers{};
    std::shared_ptr<const std::string> assignment{};
  };

  struct Followed {
    std::set<std::string> names;
    bool synced = false;
    Subscription subscription;
  };

  // Both add the readers of what changed to `affected`.
  void Rebuild(const std::string& name, std::set<Reader*>& affected);
  void RebuildService(const std::string& service, std::set<Reader*>& affected);
  void OnChange(const std::set<std::string>& services);
  void OnChangeToAll(const std::set<std::string>& services);

  const std::shared_ptr<Registry> registry_;
  const XdsServerOptions options_;
  std::mutex& mutex_;
  std::set<Reader*> readers_;
  std::map<std::string, Resource> resources_;
  std::map<std::string, Followed> services_;
  bool all_synced_ = false;
  Subscription all_;
};

}  // namespace podreg::internal
