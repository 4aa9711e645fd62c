// podregd: one view of the registry, served over xDS and HTTP.
#include <grpcpp/grpcpp.h>
#include <sys/resource.h>

#include <csignal>
#include <thread>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/base/host_port.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "client/scope.h"
#include "registry/backends.h"
#include "registry/programs/common/flags.h"
#include "registry/programs/common/shell.h"
#include "registry/programs/common/stderr_log.h"
#include "registry/programs/daemon/routes.h"
#include "registry/sources/api_server_pods.h"

namespace podreg::daemon {
namespace {

// For the watches, and for gRPC itself.
constexpr size_t kOtherDescriptors = 32;
constexpr size_t kHighestLimit = 1'000'000;

struct Settings {
  std::string backend = "kubernetes";
  // There are few replicas, and every client waits for them, so they try again sooner than others.
  RegistryOptions registry{.connection = {.max_retry_delay = std::chrono::seconds(2)},
                           .single_view = true};
  XdsServerOptions xds{.address = "127.0.0.1:18000", .follow_all = true};
  std::string http_address = "127.0.0.1:18080";
  HttpLimits http;
  GuardOptions guard;
  std::vector<std::string> host_names;
  Duration drain = std::chrono::seconds(10);
};

std::string CheckAddress(const std::string& address) {
  if (internal::SplitListenAddress(address)) return "";
  return internal::Quote(address) + " is not IP:PORT or :PORT";
}

std::string WithPort(const std::string& address, int port) {
  return internal::Cat(address.substr(0, address.rfind(':') + 1), port);
}

// Returns the new limit.
size_t RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
  getrlimit(RLIMIT_NOFILE, &limit);
  return limit.rlim_cur;
}

// HTTP takes at most half of the descriptors, and leaves the rest to xDS and the watches.
HttpLimits FitHttpLimits(const HttpLimits& wanted, size_t descriptors) {
  const HttpLimits limits = wanted.Within(descriptors / 2);
  if (limits.connections < wanted.connections) {
    Log(LogLevel::kWarning,
        internal::Cat("the limit of ", descriptors, " open files leaves room for ",
                      limits.connections, " HTTP connections, and ", limits.streams,
                      " event streams among them; raise it with ulimit -n"));
  }
  return limits;
}

absl::StatusOr<Sources> OpenSources(const Settings& settings) {
  RegistryOptions options = settings.registry;
  PODREG_RETURN_IF_ERROR(internal::SetUpClient(options));
  PODREG_ASSIGN_OR_RETURN(const auto zones, internal::NodeZones::Open(options.client));
  PODREG_ASSIGN_OR_RETURN(const auto registry,
                          internal::OpenBuiltIn(settings.backend, options, zones));
  PODREG_ASSIGN_OR_RETURN(const auto index, registry->StartIndex());
  PODREG_ASSIGN_OR_RETURN(const auto policies, registry->StartPolicies());
  Sources sources{.registry = registry,
                  .index = index,
                  .ledger = std::make_shared<Ledger>(index, internal::FindOwnPod(options).name),
                  .report_rate = std::max<size_t>(1, settings.http.per_address / 5),
                  .dialects = options.dialects,
                  .namespaces = options.namespaces,
                  .host_names = settings.host_names};
  PODREG_RETURN_IF_ERROR(sources.guard->Start(settings.guard, options, zones, policies, index));
  PODREG_RETURN_IF_ERROR(sources.ledger->Start());
  if (const Metadata& labels = settings.guard.sibling_labels; !labels.empty())
    PODREG_RETURN_IF_ERROR(sources.siblings->Start(options, labels));
  return sources;
}

// Load balancers go on sending clients for a moment. Those that it has must not all leave at once.
absl::Status Drain(Duration time, Routes& routes, const XdsServer& xds, HttpServer& http) {
  Log(LogLevel::kInfo,
      "stopping: unready, and letting clients go; a second signal ends it at once");
  routes.TurnUnready();
  // So its last counts can be read, and the later ones go to a replica that stays.
  xds.StopCounting();
  std::this_thread::sleep_for(time / 2);
  internal::Worker beside;
  PODREG_RETURN_IF_ERROR(beside.Start([&](const auto& /*stop*/) { http.Drain(time / 2); }));
  xds.Drain(time / 2);
  return absl::OkStatus();
}

absl::Status Serve(const Settings& settings) {
  const std::stop_token stop = program::StopOnSignal();
  (void)std::signal(SIGPIPE, SIG_IGN);
  const HttpLimits limits = FitHttpLimits(settings.http, RaiseDescriptorLimit());
  PODREG_ASSIGN_OR_RETURN(Sources sources, OpenSources(settings));
  XdsServerOptions xds_options = settings.xds;
  xds_options.max_streams_per_address = limits.per_address;
  xds_options.max_names_per_address = 2 * limits.per_address;
  xds_options.reserved_descriptors = limits.descriptors() + kOtherDescriptors;
  xds_options.calls = sources.ledger;
  xds_options.caller_at = [guard = sources.guard](const std::string& ip) {
    return std::make_shared<Visit>(*guard, ip);
  };
  PODREG_ASSIGN_OR_RETURN(const XdsServer xds, XdsServer::Start(sources.registry, xds_options));
  sources.xds_stats = [&] { return xds.stats(); };
  Routes routes(std::move(sources));
  const auto route = [&](const HttpRequest& request) { return routes.Handle(request); };
  PODREG_ASSIGN_OR_RETURN(const auto http, HttpServer::Start(settings.http_address, limits, route));
  Log(LogLevel::kInfo, internal::Cat("xDS on ", WithPort(settings.xds.address, xds.port()),
                                     ", HTTP on ", WithPort(settings.http_address, http->port())));
  internal::Sleep(*RealClock(), Duration::max(), stop);
  if (program::StopSignal() != SIGTERM) return absl::OkStatus();
  return Drain(settings.drain, routes, xds, *http);
}

Metadata LabelsIn(const std::string& selector) {
  Metadata labels;
  for (const absl::string_view pair :
       absl::StrSplit(absl::StrReplaceAll(selector, {{"==", "="}, {" ", ""}}), ',')) {
    const std::vector<std::string> parts = absl::StrSplit(pair, '=');
    if (parts.size() != 2 || parts[0].empty() || parts[0].ends_with('!'))
      throw CLI::ValidationError("--siblings", internal::Quote(selector) + " is not KEY=VALUE,...");
    labels[parts[0]] = parts[1];
  }
  return labels;
}

void AddCallerFlags(CLI::App& app, Settings& settings) {
  GuardOptions& guard = settings.guard;
  const std::map<std::string, CallerRule> rules{{"enforce", CallerRule::kEnforce},
                                                {"report", CallerRule::kReport},
                                                {"any", CallerRule::kAny}};
  app.add_option_function<std::string>(
         "--callers", [&guard, rules](const std::string& name) { guard.rule = rules.at(name); },
         "enforce (default); report only logs whom it would refuse; any is for a proxy or NAT")
      ->check(CLI::IsMember(rules).description(""))
      ->type_name("RULE");
  const auto check_namespace = [](const std::string& name) {
    return std::string(internal::CheckName("namespace", name).message());
  };
  program::AddRepeatable(app, "--admin-namespace", guard.admin_namespaces, "NAME",
                         "Its pods see every namespace")
      ->check(CLI::Validator(check_namespace, ""));
  app.add_option_function<std::string>(
         "--siblings",
         [&guard](const std::string& selector) { guard.sibling_labels = LabelsIn(selector); },
         "The labels of the other replicas, which see every namespace and share their counts")
      ->type_name("KEY=VALUE,...");
  program::AddRepeatable(app, "--host-name", settings.host_names, "NAME",
                         "What a client on loopback may call it, beside localhost");
}

int Main(int argc, char** argv) {
  Settings settings;
  CLI::App app("Serves the registry over xDS and HTTP, and knows its callers by their addresses.",
               "podregd");
  app.get_formatter()->column_width(36);
  const CLI::Validator address(CheckAddress, "");
  for (const auto& [name, target, help] :
       {std::tuple("--xds", &settings.xds.address, "Where gRPC clients connect"),
        std::tuple("--http", &settings.http_address, "The dashboard, the API and metrics")}) {
    app.add_option(name, *target, help)->check(address)->type_name("ADDR")->capture_default_str();
  }
  program::AddConnectionFlags(app, settings.backend, settings.registry);
  AddCallerFlags(app, settings);
  app.add_flag("--include-not-ready", settings.registry.include_not_ready,
               "Count running pods that are not Ready");
  for (const auto& [name, target, help] :
       {std::tuple("--max-xds-streams", &settings.xds.max_streams, "Open xDS streams"),
        std::tuple("--max-http-connections", &settings.http.connections, "Open HTTP connections"),
        std::tuple("--max-event-streams", &settings.http.streams, "Of those, on /v1/watch"),
        std::tuple("--max-per-address", &settings.http.per_address,
                   "Streams of each kind from one address; twice as many names")}) {
    app.add_option(name, *target, help)
        ->check(CLI::Range(size_t{1}, kHighestLimit).description(""))
        ->type_name("N")
        ->capture_default_str();
  }
  program::AddDuration(app, "--drain", settings.drain,
                       "From SIGTERM until the last client has been let go (default 10s)");
  app.set_version_flag("--version", "podregd " PODREG_VERSION);
  app.footer("Examples:\n  podregd -n shop\n  podregd -A --xds :18000 --http :18080");
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& help) {
    return app.exit(help);
  } catch (const CLI::ParseError& error) {
    return program::Finish(internal::Invalid(error.what(), "; see --help"));
  }
  if (settings.guard.rule == CallerRule::kAny && app.count("--max-per-address") == 0)
    settings.http.per_address = kHighestLimit;
  return program::Finish(Serve(settings));
}

}  // namespace
}  // namespace podreg::daemon

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a wrong grammar throws
  // podregd is what that variable points at. No other thread runs yet.
  unsetenv("PODREG_DAEMON");  // NOLINT(concurrency-mt-unsafe)
  // Otherwise this release keeps 8 KiB to read from each connection, whatever it is told.
  if (grpc::Version().starts_with("1.51."))
    setenv("GRPC_EXPERIMENTS", "-tcp_read_chunks", 0);  // NOLINT(concurrency-mt-unsafe)
  const podreg::program::StderrLog log("podregd");
  return podreg::daemon::Main(argc, argv);
}
