// The pods that the benchmarks load into a real API server, and what they measure processes with.
#pragma once

#include <sys/resource.h>

#include <algorithm>
#include <cstdio>
#include <future>
#include <limits>

#include "absl/strings/numbers.h"
#include "absl/strings/str_replace.h"
#include "client/base/strings.h"
#include "test/support/space.h"

namespace podreg::bench {

using internal::Cat;

inline void Progress(const std::string& text) { (void)std::fprintf(stderr, "%s\n", text.c_str()); }

inline double Quantile(std::vector<double> values, double part) {
  if (values.empty()) return std::numeric_limits<double>::quiet_NaN();
  std::ranges::sort(values);
  return values[std::min(values.size() - 1,
                         static_cast<size_t>(static_cast<double>(values.size()) * part))];
}

inline double Median(std::vector<double> values) { return Quantile(std::move(values), .5); }

// User and system time, in microseconds.
inline double CpuOf(const test::Process& process) {
  clockid_t clock = 0;
  timespec time{};
  clock_getcpuclockid(process.pid(), &clock);
  clock_gettime(clock, &time);
  return (static_cast<double>(time.tv_sec) * 1e6) + (static_cast<double>(time.tv_nsec) / 1e3);
}

inline double PeakMebibytes(const test::Process& process) {
  return static_cast<double>(test::ProcessStatus("VmHWM", Cat(process.pid()))) / 1024;
}

inline void RaiseDescriptorLimit() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Reads "--NAME NUMBER" into `numbers`. False for another name, or a number below 1.
inline bool ReadOption(const std::string& name, const std::string& value,
                       const std::map<std::string, long*>& numbers) {
  return numbers.contains(name) && absl::SimpleAtoi(value, numbers.at(name)) &&
         *numbers.at(name) > 0;
}

// Pod N belongs to the service "svc" + N modulo `services`. The field managers are those of a real
// cluster, which gives each pod its real size.
class BenchPods {
 public:
  BenchPods(const test::Space& space, long services) : space_(space), services_(services) {}

  std::string Name(long pod) const { return Fill(name_pattern_, pod); }

  // Running and ready, from number 0 on.
  void Load(long pods) const {
    Progress(Cat("loading ", pods, " pods of ", services_, " services"));
    const auto load = [&](long first) {
      for (long pod = first; pod < pods; pod += 2) {
        test::ThrowIfInterrupted();
        Create(pod);
        Start(pod);
      }
    };
    auto odd = std::async(std::launch::async, load, 1);
    load(0);
    odd.get();
  }

  void Create(long pod) const {
    Call("POST", "pods?fieldManager=kube-controller-manager", Fill(pod_pattern_, pod));
  }
  void Start(long pod) const {
    Call("PATCH", "pods/" + Name(pod) + "/status?fieldManager=kubelet", Fill(status_pattern_, pod));
  }
  // It goes into the metadata of the pod's record.
  void SetGeneration(long pod, long generation) const {
    Call("PATCH", "pods/" + Name(pod) + "?fieldManager=podreg",
         Fill(patch_pattern_, pod, generation));
  }

 private:
  void Call(const std::string& method, const std::string& path, const std::string& body) const {
    space_.cluster().Call(method, space_.Path(path), body);
  }

  std::string Fill(const std::string& pattern, long pod, long generation = 0) const {
    return absl::StrReplaceAll(
        pattern, {{"@S@", Cat(pod % services_)},
                  {"@I@", Cat(absl::Dec(pod, absl::kZeroPad5))},
                  {"@IP@", Cat("127.1.", pod / 250, ".", 1 + (pod % 250))},
                  {"@H@", Cat(absl::Hex(pod, absl::kZeroPad16), std::string(48, 'f'))},
                  {"@G@", Cat(generation)},
                  {"@T@", Cat(std::chrono::system_clock::now().time_since_epoch().count())}});
  }

  const test::Space& space_;
  const long services_;
  const std::string pod_pattern_ = test::ReadFile(test::SourcePath("test/data/bench-pod.json"));
  const std::string status_pattern_ =
      test::ReadFile(test::SourcePath("test/data/bench-status.json"));
  const std::string name_pattern_ = test::JsonAt(pod_pattern_, "metadata/name");
  const std::string patch_pattern_ = Cat(R"({"metadata":{"annotations":)",
                                         test::JsonAt(pod_pattern_, "metadata/annotations"), "}}");
};

// A podregd with its default limits, by default for one namespace. It returns once that has synced.
class BenchDaemon {
 public:
  explicit BenchDaemon(const std::string& kubeconfig, int port = test::FreePort(),
                       test::Argv flags = {})
      : port_(port), process_(Command(kubeconfig, std::move(flags))) {
    test::Await("podregd's first sync",
                [&] { return test::Fetch({.url = url() + "/readyz"}).code == 200; });
  }

  std::string url() const { return Cat("http://127.0.0.1:", port_); }
  int port() const { return port_; }
  int xds_port() const { return xds_port_; }
  const test::Process& process() const { return process_; }

 private:
  test::Argv Command(const std::string& kubeconfig, test::Argv flags) const {
    flags.insert(flags.begin(), {test::BuiltProgram("podregd"), "--kubeconfig", kubeconfig, "--xds",
                                 Cat("127.0.0.1:", xds_port_), "--http", Cat("127.0.0.1:", port_)});
    return flags;
  }

  const int port_;
  const int xds_port_ = test::FreePort();
  test::Process process_;
};

// The sum of podreg_calls_total.
inline long CountedCalls(const std::string& metrics) {
  long calls = 0;
  for (size_t at = 0; (at = metrics.find("\npodreg_calls_total{", at + 1)) != std::string::npos;)
    calls += std::stol(metrics.substr(metrics.find("} ", at) + 2, 20));
  return calls;
}

}  // namespace podreg::bench
