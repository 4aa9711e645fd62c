// Holds many xDS streams on podregd, each on a connection of its own, through a rolling update of
// one service. It reports what that costs podregd, and fails if a stream ends with a wrong view.
#include <grpcpp/generic/generic_stub.h>
#include <grpcpp/grpcpp.h>
#include <grpcpp/impl/codegen/proto_utils.h>

#include <csignal>
#include <deque>
#include <future>
#include <list>
#include <set>

#include "client/base/mutex.h"
#include "client/base/strings.h"
#include "podreg_xds.pb.h"
#include "registry/plugins/grpc/resources.h"
#include "test/bench/bench_pods.h"

namespace podreg::test {
namespace {

using internal::Cat;
using internal::MutexLock;
using SteadyClock = std::chrono::steady_clock;
using View = std::multiset<std::string>;

constexpr const char* kService = "large";
constexpr long kFirstPort = 8080;

struct Settings {
  long streams = 2000;
  // Of those, the ones that never read.
  long stalled = 0;
  long pods = 1000;
  // The nodes on each pod.
  long ports = 1;
  // The pods that the update replaces, at most.
  long replace = std::numeric_limits<long>::max();
};

View ViewOf(const std::string& bytes) {
  xds::ClusterLoadAssignment assignment;
  View view;
  if (!assignment.ParseFromString(bytes)) return view;
  for (const auto& locality : assignment.endpoints()) {
    for (const auto& one : locality.lb_endpoints()) {
      const auto& address = one.endpoint().address().socket_address();
      view.insert(Cat(address.address(), ":", address.port_value()));
    }
  }
  return view;
}

// Asks for the three resources of the service, and acknowledges each response, as gRPC does.
class Stream final : public grpc::ClientBidiReactor<xds::DiscoveryRequest, xds::DiscoveryResponse> {
 public:
  Stream(int port, bool reads) : reads_(reads), stub_(OwnChannel(port, reads)) {
    for (const char* type : internal::kResourceTypes) Queue(type);
    requests_.front().mutable_node()->set_id("bench");
    stub_.PrepareBidiStreamingCall(
        &context_,
        "/envoy.service.discovery.v3.AggregatedDiscoveryService/StreamAggregatedResources", {},
        this);
    if (!reads_) AddHold();
    StartWrite(&requests_.front());
    StartCall();
  }
  Stream(const Stream&) = delete;
  Stream& operator=(const Stream&) = delete;
  ~Stream() override {
    context_.TryCancel();
    if (!reads_) RemoveHold();
    MutexLock lock(mutex_);
    while (!end_) ended_.Wait(lock);
  }

  // Throws if the stream has ended.
  std::string assignment() {
    const MutexLock lock(mutex_);
    if (end_) throw std::runtime_error("a stream ended: " + *end_);
    return assignment_;
  }

  SteadyClock::time_point last_arrival() {
    const MutexLock lock(mutex_);
    return last_arrival_;
  }

 private:
  static std::shared_ptr<grpc::Channel> OwnChannel(int port, bool reads) {
    grpc::ChannelArguments arguments;
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    // Otherwise gRPC would read megabytes ahead on its behalf.
    if (!reads) arguments.SetInt(GRPC_ARG_HTTP2_BDP_PROBE, 0);
    return grpc::CreateCustomChannel(Cat("ipv4:127.0.0.1:", port),
                                     grpc::InsecureChannelCredentials(), arguments);
  }

  void Queue(const std::string& type) {
    xds::DiscoveryRequest& request = requests_.emplace_back();
    request.set_type_url(type);
    request.add_resource_names(kService);
    request.set_version_info(response_.version_info());
    request.set_response_nonce(response_.nonce());
  }

  void OnWriteDone(bool ok) override {
    requests_.pop_front();
    if (ok && !requests_.empty()) return StartWrite(&requests_.front());
    if (ok && reads_) StartRead(&response_);
  }

  void OnReadDone(bool ok) override {
    if (!ok) return;
    if (response_.type_url() == internal::kAssignmentType && !response_.resources().empty()) {
      const MutexLock lock(mutex_);
      assignment_.swap(*response_.mutable_resources(0)->mutable_value());
      last_arrival_ = SteadyClock::now();
    }
    Queue(response_.type_url());
    StartWrite(&requests_.front());
  }

  void OnDone(const grpc::Status& status) override {
    const MutexLock lock(mutex_);
    end_ = Cat("code ", status.error_code(), ", ", status.error_message());
    ended_.NotifyAll();
  }

  const bool reads_;
  grpc::TemplatedGenericStub<xds::DiscoveryRequest, xds::DiscoveryResponse> stub_;
  grpc::ClientContext context_;
  // One read or write is in flight at a time, and these belong to it.
  std::deque<xds::DiscoveryRequest> requests_;
  xds::DiscoveryResponse response_;

  internal::Mutex mutex_;
  internal::Condition ended_;
  std::string assignment_ ABSL_GUARDED_BY(mutex_);
  SteadyClock::time_point last_arrival_ ABSL_GUARDED_BY(mutex_);
  std::optional<std::string> end_ ABSL_GUARDED_BY(mutex_);
};

double Seconds(SteadyClock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

class Bench {
 public:
  explicit Bench(Settings settings) : settings_(settings) {}

  void Run() {
    InParallel(settings_.pods, [this](long pod) { AddPod(pod, "1"); });
    Process daemon({BuiltProgram("podregd"), "--kubeconfig", space_.kubeconfig(), "--xds",
                    Cat("127.0.0.1:", xds_port_), "--http", Cat("127.0.0.1:", http_port_)});
    Await("podregd", [&] { return Get("/readyz").code == 200; });
    const auto mebibytes = [&](const char* field) {
      return static_cast<double>(ProcessStatus(field, Cat(daemon.pid()))) / 1024;
    };
    const long replaced = std::min(settings_.replace, settings_.pods);
    std::printf("%ld xDS streams (%ld never read), %ld nodes on %ld pods, %ld pods replaced\n",
                settings_.streams, settings_.stalled, settings_.pods * settings_.ports,
                settings_.pods, replaced);
    Row("podregd's memory with no stream", mebibytes("VmRSS"), "MiB");

    for (long i = 0; i < settings_.streams; ++i) {
      const bool reads = i >= settings_.stalled;
      (reads ? readers_ : stalled_).emplace_back(xds_port_, reads);
    }
    AwaitViewFrom(0);
    Row("with every stream", mebibytes("VmRSS"), "MiB");

    const double cpu_before = bench::CpuOf(daemon);
    const double responses_before = Responses();
    const auto start = SteadyClock::now();
    InParallel(replaced, [this](long pod) {
      AddPod(settings_.pods + pod, "2");
      space_.DeletePod(Cat("pod-", pod));
    });
    const auto updated = SteadyClock::now();
    const auto delivered = AwaitViewFrom(replaced);
    const double cpu = (bench::CpuOf(daemon) - cpu_before) / 1e6;
    const double responses = Responses() - responses_before;
    Row("at its peak", mebibytes("VmHWM"), "MiB");
    Row("the update took", Seconds(updated - start), "s");
    Row("podregd's CPU in it", cpu, "s");
    Row("responses for each stream", responses / static_cast<double>(settings_.streams), "");
    Row("CPU for each response", cpu / responses * 1e6, "us");
    Row("from the last change to the last stream", Seconds(delivered - updated) * 1e3, "ms");
    daemon.Signal(SIGTERM);
    if (daemon.Wait() != 0) throw std::runtime_error("podregd failed: " + daemon.err());
  }

 private:
  static void Row(const char* what, double figure, const char* unit) {
    std::printf("  %-42s %8.1f %s\n", what, figure, unit);
    (void)std::fflush(stdout);
  }

  static void InParallel(long count, const std::function<void(long)>& step) {
    constexpr long kThreads = 4;
    std::vector<std::future<void>> threads;
    threads.reserve(kThreads);
    for (long first = 0; first < kThreads; ++first) {
      threads.push_back(std::async(std::launch::async, [&, first] {
        for (long i = first; i < count; i += kThreads) {
          ThrowIfInterrupted();
          step(i);
        }
      }));
    }
    for (auto& thread : threads) thread.get();
  }

  static std::string IpOf(long pod) { return Cat("127.1.", pod / 250, ".", 1 + (pod % 250)); }

  HttpReply Get(const char* path) const {
    return Fetch({.url = Cat("http://127.0.0.1:", http_port_, path)});
  }

  double Responses() const {
    const std::string_view name = "\npodreg_xds_responses_total ";
    const std::string metrics = Get("/metrics").body;
    const size_t at = metrics.find(name);
    if (at == std::string::npos) throw std::runtime_error("podregd does not count its responses");
    return std::stod(metrics.substr(at + name.size()));
  }

  void AddPod(long pod, const char* version) const {
    std::string nodes;
    for (long port = kFirstPort; port < kFirstPort + settings_.ports; ++port) {
      nodes += Cat(nodes.empty() ? "" : ",", R"({"id":")", pod, "-", port, R"(","address":":)",
                   port, "\"}");
    }
    space_.AddPod(Cat("pod-", pod), Declaring(kService, IpOf(pod),
                                              Cat(R"({"name":")", kService, R"(","version":")",
                                                  version, R"(","nodes":[)", nodes, "]}")));
  }

  // Waits until each reader has just the pods from `first` on. Returns when the last one did.
  SteadyClock::time_point AwaitViewFrom(long first) {
    View expected;
    for (long pod = first; pod < first + settings_.pods; ++pod) {
      for (long port = 0; port < settings_.ports; ++port) {
        expected.insert(Cat(IpOf(pod), ":", kFirstPort + port));
      }
    }
    std::optional<std::string> known_right;
    const auto is_right = [&](Stream& stream) {
      const std::string assignment = stream.assignment();
      if (assignment != known_right && ViewOf(assignment) == expected) known_right = assignment;
      return assignment == known_right;
    };
    if (!Eventually([&] { return std::ranges::all_of(readers_, is_right); })) {
      throw std::runtime_error(Cat("only ", std::ranges::count_if(readers_, is_right), " of ",
                                   readers_.size(), " streams have the right view"));
    }
    SteadyClock::time_point last;
    for (Stream& stream : readers_) last = std::max(last, stream.last_arrival());
    return last;
  }

  const Settings settings_;
  ControlPlane cluster_;
  const Space space_{cluster_};
  const int xds_port_ = FreePort();
  const int http_port_ = FreePort();
  std::list<Stream> readers_;
  std::list<Stream> stalled_;
};

Settings Parse(const Argv& words) {
  Settings settings;
  const std::map<std::string, long*> numbers{{"--streams", &settings.streams},
                                             {"--stalled", &settings.stalled},
                                             {"--pods", &settings.pods},
                                             {"--ports", &settings.ports},
                                             {"--replace", &settings.replace}};
  bool valid = words.size() % 2 == 0;
  for (size_t i = 0; valid && i < words.size(); i += 2) {
    valid = bench::ReadOption(words[i], words[i + 1], numbers);
  }
  if (valid && settings.stalled < settings.streams && settings.pods <= 30'000) return settings;
  throw std::runtime_error(
      "usage: xds_bench [--streams N] [--stalled N] [--pods N] [--ports N] [--replace N]\n"
      "--stalled must be below --streams, and --pods at most 30000");
}

}  // namespace
}  // namespace podreg::test

int main(int argc, char** argv) {
  return podreg::test::RunTool([&] {
    podreg::bench::RaiseDescriptorLimit();
    podreg::test::Bench(podreg::test::Parse({argv + 1, argv + argc})).Run();
    return 0;
  });
}
