// Runs podreg, the floor, kubectl and any peers on one stream at the same time, and compares them.
// docs/performance.md has the method, and what a peer must print.
#include <algorithm>
#include <array>
#include <csignal>
#include <future>
#include <list>
#include <numeric>
#include <sstream>
#include <thread>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/base/strings.h"
#include "test/bench/tally.h"
#include "test/support/space.h"

namespace podreg::test {
namespace {

using internal::Cat;
using SteadyClock = std::chrono::steady_clock;

constexpr long kSteadyEvents = 1000;
// More would overflow the socket, and the server would drop the watch.
constexpr long kBacklogEvents = 400;

struct Settings {
  long pods = 5000;
  long services = 100;
  long rounds = 5;
  Argv peers;
};

enum Figure : size_t { kSync, kSteady, kBacklog, kMemory, kLatency, kFigures };

struct Contender {
  std::string name;
  Argv argv;
  std::array<std::vector<double>, kFigures> samples{};
  std::optional<Process> process{};
  double cpu_mark = 0;

  Process& running() { return process.value(); }

  // Its user and system time since the last call, in microseconds.
  double TakeCpu() {
    clockid_t clock = 0;
    timespec time{};
    clock_getcpuclockid(running().pid(), &clock);
    clock_gettime(clock, &time);
    const double now =
        (static_cast<double>(time.tv_sec) * 1e6) + (static_cast<double>(time.tv_nsec) / 1e3);
    return now - std::exchange(cpu_mark, now);
  }

  long Count() {
    if (!running().Running()) throw std::runtime_error(name + " ended: " + running().err());
    const std::vector<std::string> lines = running().lines();
    if (lines.empty() || !lines.back().starts_with("count ")) return std::ssize(lines);
    return std::stol(lines.back().substr(6));
  }

  std::vector<long> ArrivalTimes() {
    std::vector<long> times;
    for (const std::string& line : running().lines()) {
      if (!line.starts_with("count ")) continue;
      std::istringstream numbers(line.substr(6));
      long number = 0;
      for (numbers >> number; numbers >> number;) times.push_back(number);
    }
    return times;
  }
};

double Median(std::vector<double> values) {
  if (values.empty()) return std::numeric_limits<double>::quiet_NaN();
  std::ranges::sort(values);
  return values[values.size() / 2];
}

class Bench {
 public:
  explicit Bench(Settings settings)
      : settings_(std::move(settings)), generations_(static_cast<size_t>(settings_.pods)) {
    const std::string pods = Cat(settings_.pods);
    Add("floor",
        {BuiltProgram("bench_floor"), cluster_.url(), cluster_.ca_file(), space_.token(), pods});
    Add("podreg", {BuiltProgram("bench_podreg"), pods});
    Add("kubectl", {ControlPlane::Binary("kubectl"), "get", "pods", "--watch", "--no-headers", "-l",
                    "micro.mu/type=service"});
    for (const std::string& peer : settings_.peers) {
      Add(Cat("peer ", contenders_.size() - 2), {"sh", "-c", "exec " + peer});
    }
  }

  void Run() {
    Progress(Cat("loading ", settings_.pods, " pods of ", settings_.services, " services"));
    auto odd = std::async(std::launch::async, [this] { Load(1); });
    Load(0);
    odd.get();
    for (long round = 1; round <= settings_.rounds; ++round) {
      Progress(Cat("round ", round, " of ", settings_.rounds));
      Round();
    }
    Report();
  }

 private:
  void Add(std::string name, Argv argv) {
    Contender& contender = contenders_.emplace_back();
    contender.name = std::move(name);
    contender.argv = std::move(argv);
  }

  static void Progress(const std::string& text) {
    (void)std::fprintf(stderr, "%s\n", text.c_str());
  }

  std::string Fill(const std::string& pattern, long pod) const {
    return absl::StrReplaceAll(
        pattern, {{"@S@", Cat(pod % settings_.services)},
                  {"@I@", Cat(absl::Dec(pod, absl::kZeroPad5))},
                  {"@IP@", Cat("127.1.", pod / 250, ".", 1 + (pod % 250))},
                  {"@H@", Cat(absl::Hex(pod, absl::kZeroPad16), std::string(48, 'f'))},
                  {"@G@", Cat(generations_[static_cast<size_t>(pod)])},
                  {"@T@", Cat(std::chrono::system_clock::now().time_since_epoch().count())}});
  }

  std::string PodPath(long pod) const { return space_.Path("pods/" + Fill(name_pattern_, pod)); }

  // The field managers are those of a real cluster, which gives each pod its real size.
  void Load(long first) const {
    const std::string status = ReadFile(SourcePath("test/data/bench-status.json"));
    for (long pod = first; pod < settings_.pods; pod += 2) {
      ThrowIfInterrupted();
      cluster_.Call("POST", space_.Path("pods?fieldManager=kube-controller-manager"),
                    Fill(pod_pattern_, pod));
      cluster_.Call("PATCH", PodPath(pod) + "/status?fieldManager=kubelet", Fill(status, pod));
    }
  }

  // Returns when it was sent.
  long ChangeNextPod() {
    const long pod = changes_++ % settings_.pods;
    ++generations_[static_cast<size_t>(pod)];
    const std::string patch = Fill(patch_pattern_, pod);
    const long sent = std::chrono::system_clock::now().time_since_epoch().count();
    cluster_.Call("PATCH", PodPath(pod) + "?fieldManager=podreg", patch);
    return sent;
  }

  void EndPhase(Figure figure, long count, double divisor) {
    for (Contender& contender : contenders_) {
      Eventually([&] { return contender.Count() >= count; }, std::chrono::minutes(3));
      if (contender.Count() != count) {
        throw std::runtime_error(
            Cat(contender.name, " counted ", contender.Count(), ", not ", count));
      }
      contender.samples[figure].push_back(contender.TakeCpu() / divisor);
    }
  }

  void Round() {
    for (Contender& contender : contenders_) {
      contender.process.emplace(contender.argv,
                                ProcessOptions{.env = {{"KUBECONFIG", space_.kubeconfig()}}});
      contender.cpu_mark = 0;
    }
    EndPhase(kSync, settings_.pods, 1000);

    std::vector<long> sent;
    const Deadline start = SteadyClock::now();
    for (long event = 0; event < kSteadyEvents; ++event) {
      std::this_thread::sleep_until(start + (event * std::chrono::milliseconds(10)));
      sent.push_back(ChangeNextPod());
    }
    rates_.push_back(kSteadyEvents /
                     std::chrono::duration<double>(SteadyClock::now() - start).count());
    EndPhase(kSteady, settings_.pods + kSteadyEvents, kSteadyEvents);

    for (Contender& contender : contenders_) contender.running().Signal(SIGSTOP);
    for (long event = 0; event < kBacklogEvents; ++event) ChangeNextPod();
    for (Contender& contender : contenders_) {
      contender.TakeCpu();
      contender.running().Signal(SIGCONT);
    }
    EndPhase(kBacklog, settings_.pods + kSteadyEvents + kBacklogEvents, kBacklogEvents);

    for (Contender& contender : contenders_) Finish(contender, sent);
  }

  void Finish(Contender& contender, const std::vector<long>& sent) {
    Process& process = contender.running();
    contender.samples[kMemory].push_back(
        static_cast<double>(ProcessStatus("VmHWM", Cat(process.pid()))) / 1024);
    const std::vector<long> arrived = contender.ArrivalTimes();
    for (size_t i = 0; i < std::min(sent.size(), arrived.size()); ++i) {
      contender.samples[kLatency].push_back(static_cast<double>(arrived[i] - sent[i]) / 1e6);
    }
    process.Signal(SIGTERM);
    process.Wait();
    if (contender.name == "floor") list_bytes_ = std::stol(process.err());
    const std::string expected =
        Cat(settings_.pods, " nodes, generations ",
            std::accumulate(generations_.begin(), generations_.end(), 0L), "\n");
    if (contender.name == "podreg" && process.err() != expected) {
      throw std::runtime_error("podreg ended with " + process.err() + "and not " + expected);
    }
  }

  void Report() const {
    const std::array<const char*, kFigures> titles{"first sync, CPU (ms)", "per event, steady (us)",
                                                   "per event, backlog (us)", "peak memory (MiB)",
                                                   "patch to result (ms)"};
    std::printf("\n%ld pods of %ld bytes, %.0f events a second, medians of %ld rounds\n%-24s",
                settings_.pods, list_bytes_ / settings_.pods, Median(rates_), settings_.rounds, "");
    for (const Contender& contender : contenders_) std::printf("%10s", contender.name.c_str());
    std::printf("   podreg against the floor\n");
    for (size_t figure = 0; figure < kFigures; ++figure) {
      std::printf("%-24s", titles[figure]);
      for (const Contender& contender : contenders_)
        std::printf("%10.1f", Median(contender.samples[figure]));
      const double floor = Median(contenders_.front().samples[figure]);
      const double ours = Median(std::next(contenders_.begin())->samples[figure]);
      if (figure == kMemory) {
        std::printf("   %+.2f KiB a pod\n",
                    (ours - floor) * 1024 / static_cast<double>(settings_.pods));
      } else if (figure == kLatency) {
        std::printf("   %+.2f ms\n", ours - floor);
      } else {
        std::printf("   %.2f x\n", ours / floor);
      }
    }
    std::printf("Every watcher counted every event, and podreg's final state was right.\n");
  }

  const Settings settings_;
  ControlPlane cluster_;
  Space space_{cluster_, "default"};
  const std::string pod_pattern_ = ReadFile(SourcePath("test/data/bench-pod.json"));
  const std::string name_pattern_ = JsonAt(pod_pattern_, "metadata/name");
  const std::string patch_pattern_ =
      Cat(R"({"metadata":{"annotations":)", JsonAt(pod_pattern_, "metadata/annotations"), "}}");
  std::vector<long> generations_;
  long changes_ = 0;
  long list_bytes_ = 0;
  std::vector<double> rates_;
  std::list<Contender> contenders_;
};

Settings Parse(const Argv& words) {
  Settings settings;
  const std::map<std::string, long*> numbers{{"--pods", &settings.pods},
                                             {"--services", &settings.services},
                                             {"--rounds", &settings.rounds}};
  bool valid = words.size() % 2 == 0;
  for (size_t i = 0; valid && i < words.size(); i += 2) {
    if (words[i] == "--peer") {
      settings.peers.push_back(words[i + 1]);
    } else {
      valid = numbers.contains(words[i]) && absl::SimpleAtoi(words[i + 1], numbers.at(words[i])) &&
              *numbers.at(words[i]) > 0;
    }
  }
  if (valid && settings.pods % bench::kReportEvery == 0 && settings.pods >= kBacklogEvents)
    return settings;
  throw std::runtime_error(
      "usage: ./dev bench [--peer COMMAND].. [--pods N] [--services N] [--rounds N]\n"
      "--pods takes a multiple of 100, from 400 up");
}

}  // namespace
}  // namespace podreg::test

int main(int argc, char** argv) {
  return podreg::test::RunTool([&] {
    podreg::test::Bench(podreg::test::Parse({argv + 1, argv + argc})).Run();
    return 0;
  });
}
