// The commands that watch Kubernetes' own resources, and need no registry.
#include <future>
#include <optional>
#include <set>

#include "absl/strings/str_join.h"
#include "client/base/json.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/scope.h"
#include "podreg/watcher/deployments.h"
#include "podreg/watcher/events.h"
#include "podreg/watcher/services.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/no_endpoints.h"
#include "registry/programs/common/shell.h"
#include "registry/programs/text/table.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Invalid;
using internal::JsonWriter;
using internal::Quote;
using program::Print;

absl::StatusOr<std::string> OneNamespace(const Client& client, const Arguments& arguments) {
  const auto names = internal::ScopedNamespaces(client, arguments.registry.namespaces);
  if (names.size() == 1 && names.front() != kAllNamespaces) return names.front();
  return Invalid("this command works in one namespace: give -n at most once, and no -A");
}

// Prints from a subscription's thread until a signal comes, the output fails or Finish is called.
class LiveOutput {
 public:
  explicit LiveOutput(const std::stop_token& signal) : on_signal_(signal, [this] { Finish({}); }) {}

  void Write(const std::string& text) {
    if (const absl::Status status = Print(text); !status.ok()) Finish(status);
  }

  void Finish(const absl::Status& status) {
    std::call_once(once_, [&] { end_.set_value(status); });
  }

  absl::Status Wait() { return end_.get_future().get(); }

 private:
  std::once_flag once_;
  std::promise<absl::Status> end_;
  std::stop_callback<std::function<void()>> on_signal_;
};

std::string FormatEndpoints(const std::vector<ServiceEndpoint>& endpoints,
                            const Arguments& arguments) {
  if (arguments.json()) {
    std::set<std::string> addresses;
    for (const ServiceEndpoint& endpoint : endpoints) addresses.insert(endpoint.address());
    JsonWriter out;
    out.BeginArray();
    for (const std::string& address : addresses) out.String(address);
    return out.EndArray().str() + "\n";
  }
  Table table({"ADDRESS", "PORT", "PROTOCOL"});
  for (const ServiceEndpoint& endpoint : endpoints) {
    table.Add({endpoint.address(), endpoint.port.name, endpoint.port.protocol});
  }
  return table.Render() + (arguments.watch ? "\n" : "");
}

// Prints each answer of `endpoints`, and on stderr what the answer itself cannot say.
class EndpointPrinter {
 public:
  EndpointPrinter(Client& client, std::string space, const Arguments& arguments,
                  std::stop_token stop, LiveOutput& output)
      : client_(client),
        space_(std::move(space)),
        arguments_(arguments),
        stop_(std::move(stop)),
        output_(output) {}

  void operator()(std::vector<ServiceEndpoint> endpoints) {
    const std::string& port = arguments_.port;
    std::erase_if(endpoints,
                  [&](const auto& one) { return !port.empty() && one.port.name != port; });
    // If no pod has the Service's ports, its slices look like those of a Service with none.
    if (!endpoints.empty() && endpoints.front().port.number == 0 &&
        DeclaresPorts(client_, space_, arguments_.name, {.stop = stop_})) {
      endpoints.clear();
    }
    const bool first = !printed_;
    if (!first && (!arguments_.watch || endpoints == printed_)) return;
    printed_ = endpoints;
    if (endpoints.empty()) {
      const absl::StatusOr<std::string> reason =
          WhyNoEndpoints(client_, space_, arguments_.name, port, {.stop = stop_});
      if (stop_.stop_requested()) return;
      if (first && absl::IsNotFound(reason.status())) return output_.Finish(reason.status());
      Log(LogLevel::kInfo, reason.ok() ? *reason : std::string(reason.status().message()));
    }
    if (arguments_.json()) WarnOfMixedPorts(endpoints);
    output_.Write(FormatEndpoints(endpoints, arguments_));
    if (!arguments_.watch) output_.Finish(absl::OkStatus());
  }

 private:
  void WarnOfMixedPorts(const std::vector<ServiceEndpoint>& endpoints) {
    std::set<std::string> names;
    for (const ServiceEndpoint& endpoint : endpoints) names.insert(Quote(endpoint.port.name));
    if (names.size() < 2 || std::exchange(warned_, true)) return;
    Log(LogLevel::kInfo,
        Cat("this mixes the ports ", absl::StrJoin(names, ", "), "; choose one with --port"));
  }

  Client& client_;
  const std::string space_;
  const Arguments& arguments_;
  const std::stop_token stop_;
  LiveOutput& output_;
  std::optional<std::vector<ServiceEndpoint>> printed_;
  bool warned_ = false;
};

std::string FormatEvent(const ResourceEvent& event, const Arguments& arguments, Table& table) {
  const std::string operation(ToString(event.operation));
  if (!arguments.json()) {
    table.Add({operation, event.kind, event.key()});
    return table.Render();
  }
  JsonWriter out;
  out.BeginObject().Field("operation", operation).Field("kind", event.kind);
  if (!event.namespace_name.empty()) out.Field("namespace", event.namespace_name);
  return out.Field("name", event.name).EndObject().str() + "\n";
}

}  // namespace

absl::Status Deployments(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const auto client, Connect(arguments.registry.connection));
  const auto spaces = internal::ScopedNamespaces(*client, arguments.registry.namespaces);
  Table table({"NAME", "READY"});
  JsonWriter json;
  json.BeginObject();
  for (const std::string& space : spaces) {
    PODREG_ASSIGN_OR_RETURN(const auto cache,
                            DeploymentCache::Open(client, {.namespace_name = space}));
    for (const Deployment& deployment : cache.List()) {
      const std::string name =
          spaces.size() > 1 ? Cat(space, "/", deployment.name) : deployment.name;
      table.Add({name, Cat(deployment.ready_replicas, "/", deployment.replicas)});
      json.Key(name).Int(deployment.ready_replicas);
    }
  }
  return Print(arguments.json() ? json.EndObject().str() + "\n" : table.Render());
}

absl::Status Wait(const Arguments& arguments) {
  const size_t slash = arguments.name.find('/');
  const std::set<std::string> kinds{"deployment", "deployments", "deploy", "deployment.apps"};
  if (slash == std::string::npos || !kinds.contains(arguments.name.substr(0, slash))) {
    return Invalid("give deployment/NAME, not ", Quote(arguments.name));
  }
  const std::string name = arguments.name.substr(slash + 1);
  PODREG_RETURN_IF_ERROR(internal::CheckName("deployment", name));
  PODREG_ASSIGN_OR_RETURN(const auto client, Connect(arguments.registry.connection));
  PODREG_ASSIGN_OR_RETURN(const std::string space, OneNamespace(*client, arguments));

  const Deadline deadline = After(arguments.timeout);
  constexpr Duration kRetryDelay = std::chrono::seconds(1);
  // Even the shortest timeout gets one look.
  const DeploymentCacheOptions options{
      .namespace_name = space, .call = {.deadline = std::max(deadline, After(kRetryDelay))}};
  absl::StatusOr<DeploymentCache> cache = DeploymentCache::Open(client, options);
  while (internal::IsTransient(cache.status()) && After(kRetryDelay) < deadline) {
    internal::Sleep(*RealClock(), kRetryDelay, {});
    cache = DeploymentCache::Open(client, options);
  }
  PODREG_RETURN_IF_ERROR(cache.status());
  PODREG_RETURN_IF_ERROR(cache->WaitForReady(name, arguments.ready, deadline));
  const int ready =
      std::max(arguments.ready, cache->Get(name).value_or(Deployment()).ready_replicas);
  if (!arguments.json()) return Print(Cat("deployment/", name, " has ", ready, " ready\n"));
  return Print(JsonWriter().BeginObject().Key(name).Int(ready).EndObject().str() + "\n");
}

absl::Status Endpoints(const Arguments& arguments) {
  const std::stop_token stop = arguments.watch ? program::StopOnSignal() : std::stop_token();
  PODREG_ASSIGN_OR_RETURN(const auto client, Connect(arguments.registry.connection));
  PODREG_ASSIGN_OR_RETURN(const std::string space, OneNamespace(*client, arguments));
  LiveOutput output(stop);
  const EndpointPrinter print(*client, space, arguments, stop, output);
  PODREG_ASSIGN_OR_RETURN(const Subscription subscription,
                          WatchEndpoints(client, space, arguments.name, print));
  const std::stop_callback end(stop, [&] { subscription.Cancel(); });
  if (const absl::Status synced = subscription.WaitForSync();
      !synced.ok() && !stop.stop_requested()) {
    return synced;
  }
  return output.Wait();
}

absl::Status Events(const Arguments& arguments) {
  const std::stop_token stop = program::StopOnSignal();
  PODREG_ASSIGN_OR_RETURN(const auto client, Connect(arguments.registry.connection));
  LiveOutput output(stop);
  Table table({"OPERATION", "KIND", "KEY"}, {0, 16});
  const absl::StatusOr<Subscription> subscription = ListenToEvents(
      client,
      {.kinds = arguments.resources,
       .namespaces = arguments.registry.namespaces,
       .call = {.stop = stop}},
      [&](const ResourceEvent& event) { output.Write(FormatEvent(event, arguments, table)); });
  if (stop.stop_requested()) return absl::OkStatus();
  PODREG_RETURN_IF_ERROR(subscription.status());
  Log(LogLevel::kInfo, "watching " + absl::StrJoin(arguments.resources, ", "));
  return output.Wait();
}

}  // namespace podreg::cli
