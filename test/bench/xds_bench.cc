// Holds the xDS streams of many callers on podregd, one connection for each target, through a
// rolling update of the service that they all call. Each connection sends load reports too. It
// reports what that costs podregd, and fails if a stream ends with a wrong view, or a count is
// wrong.
#include <csignal>
#include <list>

#include "test/bench/bench_pods.h"
#include "test/bench/xds_stream.h"

namespace podreg::test {
namespace {

using internal::Cat;
using SteadyClock = std::chrono::steady_clock;
using bench::View;
using bench::XdsStream;

constexpr const char* kService = "large";
constexpr long kFirstPort = 8080;
constexpr long kSmallServices = 100;
constexpr long kPodsOfSmall = 10;
constexpr std::chrono::seconds kRest{10};

struct Settings {
  // Each has an address of its own. Its other targets are among 100 services of 10 pods.
  long callers = 1000;
  long targets = 10;
  // The callers that never read what comes of the large service.
  long stalled = 0;
  long pods = 1000;
  // The nodes on each pod.
  long ports = 1;
  // The pods that the update replaces, at most.
  long replace = std::numeric_limits<long>::max();
};

double Seconds(SteadyClock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

class Bench {
 public:
  explicit Bench(Settings settings) : settings_(settings) {}

  void Run() {
    InParallel(settings_.pods, [this](long pod) { AddPod(pod, "1"); });
    InParallel(kSmallServices * kPodsOfSmall, [this](long pod) {
      space_.AddPod(Cat("small-", pod), Declaring(Cat("small", pod % kSmallServices), IpOf(pod)));
    });
    Process daemon({BuiltProgram("podregd"), "--kubeconfig", space_.kubeconfig(), "--xds",
                    Cat("127.0.0.1:", xds_port_), "--http", Cat("127.0.0.1:", http_port_)});
    Await("podregd", [&] { return Get("/readyz").code == 200; });
    const auto mebibytes = [&](const char* field) {
      return static_cast<double>(ProcessStatus(field, Cat(daemon.pid()))) / 1024;
    };
    const long replaced = std::min(settings_.replace, settings_.pods);
    const long streams = settings_.callers * settings_.targets;
    std::printf(
        "%ld callers of %ld targets (%ld never read), %ld nodes on %ld pods, %ld replaced\n",
        settings_.callers, settings_.targets, settings_.stalled, settings_.pods * settings_.ports,
        settings_.pods, replaced);
    const double alone = mebibytes("VmRSS");
    Row("podregd's memory with no stream", alone, "MiB");

    for (int caller = 0; caller < settings_.callers; ++caller) {
      ThrowIfInterrupted();
      const bool reads = caller >= settings_.stalled;
      (reads ? readers_ : stalled_).emplace_back(xds_port_, kService, "", reads, caller + 2);
      for (long target = 1; target < settings_.targets; ++target) {
        others_.emplace_back(xds_port_, Cat("small", (caller + target) % kSmallServices), "", true,
                             caller + 2);
      }
    }
    AwaitViewFrom(0);
    Row("with every stream", mebibytes("VmRSS"), "MiB");
    std::jthread reporting = StartReports();
    const double cpu_at_rest = bench::CpuOf(daemon);
    std::this_thread::sleep_for(kRest);
    Row("with their load reports", mebibytes("VmRSS"), "MiB");
    Row("CPU for those", (bench::CpuOf(daemon) - cpu_at_rest) / 1e4 / Seconds(kRest),
        "% of a core");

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
    Row("of that, for each stream",
        (mebibytes("VmHWM") - alone) * 1024 / static_cast<double>(streams), "KiB");
    Row("the update took", Seconds(updated - start), "s");
    Row("podregd's CPU in it", cpu, "s");
    Row("responses for each caller", responses / static_cast<double>(settings_.callers), "");
    Row("CPU for each response", cpu / responses * 1e6, "us");
    Row("from the last change to the last stream", Seconds(delivered - updated) * 1e3, "ms");
    reporting = {};
    Await("podregd to have counted every call", [&] { return Uncounted() == 0; });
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

  std::jthread StartReports() {
    for (const auto* streams : {&readers_, &others_}) {
      for (const XdsStream& stream : *streams)
        reports_.emplace_back(stream.channel(), stream.target());
    }
    Await("the first reports", [&] { return Uncounted() == 0; });
    return std::jthread([this](const std::stop_token& stop) {
      for (auto next = SteadyClock::now(); !stop.stop_requested();) {
        for (bench::LoadReports& one : reports_) {
          std::this_thread::sleep_until(
              next += std::chrono::nanoseconds(1'000'000'000 / std::ssize(reports_)));
          one.Tick();
        }
      }
    });
  }

  long Uncounted() const {
    long calls = 0;
    for (const bench::LoadReports& one : reports_) calls += one.calls();
    return calls - bench::CountedCalls(Get("/metrics").body);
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
    const auto is_right = [&](XdsStream& stream) {
      const std::string assignment = stream.assignment();
      if (assignment != known_right && bench::ViewOf(assignment) == expected)
        known_right = assignment;
      return assignment == known_right;
    };
    if (!Eventually([&] { return std::ranges::all_of(readers_, is_right); })) {
      throw std::runtime_error(Cat("only ", std::ranges::count_if(readers_, is_right), " of ",
                                   readers_.size(), " streams have the right view"));
    }
    for (XdsStream& stream : others_) {
      Await("a small service's nodes",
            [&] { return std::ssize(bench::ViewOf(stream.assignment())) == kPodsOfSmall; });
    }
    SteadyClock::time_point last;
    for (XdsStream& stream : readers_) last = std::max(last, stream.last_arrival());
    return last;
  }

  const Settings settings_;
  ControlPlane cluster_;
  const Space space_{cluster_};
  const int xds_port_ = FreePort();
  const int http_port_ = FreePort();
  std::list<XdsStream> readers_;
  std::list<XdsStream> stalled_;
  std::list<XdsStream> others_;
  std::list<bench::LoadReports> reports_;
};

Settings Parse(const Argv& words) {
  Settings settings;
  const std::map<std::string, long*> numbers{
      {"--callers", &settings.callers}, {"--targets", &settings.targets},
      {"--stalled", &settings.stalled}, {"--pods", &settings.pods},
      {"--ports", &settings.ports},     {"--replace", &settings.replace}};
  bool valid = words.size() % 2 == 0;
  for (size_t i = 0; valid && i < words.size(); i += 2) {
    valid = bench::ReadOption(words[i], words[i + 1], numbers);
  }
  if (valid && settings.stalled < settings.callers && settings.pods <= 30'000) return settings;
  throw std::runtime_error(
      "usage: xds_bench [--callers N] [--targets N] [--stalled N] [--pods N] [--ports N] "
      "[--replace N]\n"
      "--stalled must be below --callers, and --pods at most 30000");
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
