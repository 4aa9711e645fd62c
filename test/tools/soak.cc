// ./dev soak [SECONDS]: churn on 500 pods, with a fault every few seconds.
//
// Each round changes pods during a fault, and then waits until the folded results, GetService and
// the pods agree. The registry runs in this process, so the process's memory, threads and
// descriptors are read at those quiet points. First it times the default settings' reactions.
#include <csignal>
#include <filesystem>
#include <iostream>
#include <random>
#include <span>
#include <thread>

#include "client/base/strings.h"
#include "test/support/observers.h"
#include "test/support/sockets.h"
#include "test/support/space.h"

namespace podreg::test {
namespace {

using internal::Cat;
using namespace std::chrono_literals;

constexpr size_t kPods = 500;
constexpr size_t kServices = 10;

struct Usage {
  long memory_kib = ProcessStatus("VmRSS");
  long threads = ProcessStatus("Threads");
  long descriptors = std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
};

class Soak {
 public:
  Soak() {
    for (size_t pod = 0; pod < kPods; ++pod) Create(pod);
    RegistryOptions options = space_.Options();
    options.connection.server = relay_.url();
    options.connection.dead_path_timeout = 3s;
    options.connection.frozen_server_timeout = 4s;
    options.connection.request_timeout = 4s;
    registry_ = OpenRegistry("kubernetes", options).value();
    fast_ = registry_
                ->Subscribe({.replay = true},
                            [this](const Result& result) {
                              const std::lock_guard lock(mutex_);
                              Checked([&] { fast_fold_.Apply(result); });
                              ++results_;
                            })
                .value();
    slow_ = registry_->Watch({.replay = true}).value();
  }

  void TimeDefaults() {
    const auto time = [](const char* what, const std::function<void()>& step) {
      const auto start = std::chrono::steady_clock::now();
      step();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      std::cout << what << " after " << taken.count() << " s\n" << std::flush;
    };
    Relay relay(cluster_.port());
    auto registry =
        OpenRegistry("kubernetes",
                     {.connection = {.kubeconfig = space_.kubeconfig(), .server = relay.url()}})
            .value();
    Subscription subscription = registry->Subscribe({}, [](const Result&) {}).value();
    const auto await_watch = [&] {
      const uint64_t events = registry->Stats().events;
      Await("an open watch", [&] {
        Churn(1ms);
        return registry->Stats().events > events;
      });
    };
    const auto await_stale = [&] {
      Await("a stale view", [&] { return !registry->Health().synced(); });
    };
    await_watch();
    relay.Blackhole();
    time("a dead path was noticed", await_stale);
    await_watch();
    cluster_.SignalApiServer(SIGSTOP);
    time("a frozen server was noticed", await_stale);
    std::this_thread::sleep_for(2s);
    time("a registry that was waiting for it had stopped", [&] {
      subscription.Stop();
      registry.reset();
    });
    cluster_.SignalApiServer(SIGCONT);
  }

  int Run(std::chrono::seconds length) {
    TimeDefaults();
    std::vector<Usage> usage;
    int round = 0;
    for (const Deadline end = After(length); std::chrono::steady_clock::now() < end; ++round) {
      Fault(round);
      if (!Eventually([&] { return Agrees(round % 8 == 7); })) ++wrong_;
      usage.emplace_back();
      if (round % 20 == 0) Show(Cat("round ", round), usage.back());
    }
    if (!Eventually([&] { return Agrees(true); })) ++wrong_;
    // The second quarter is past warming up. Medians leave out connections that are closing.
    const size_t quarter = std::max<size_t>(usage.size() / 4, 1);
    const Usage early =
        Median(std::span(usage).first(std::min(2 * quarter, usage.size())).last(quarter));
    const Usage late = Median(std::span(usage).last(quarter));
    Show("second quarter", early);
    Show("last quarter", late);
    const bool flat = late.memory_kib <= early.memory_kib * 11 / 10 &&
                      late.threads <= early.threads + 3 &&
                      late.descriptors <= early.descriptors + 12;
    const RegistryStats stats = registry_->Stats();
    std::cout << round << " faults, " << changes_ << " pod changes, " << results_ << " results, "
              << stats.relists << " relists, " << stats.errors << " errors\n"
              << "wrong or missing results: " << wrong_ << "\n"
              << "memory, threads and descriptors: " << (flat ? "flat" : "GROWING") << "\n";
    return wrong_ == 0 && flat ? 0 : 1;
  }

 private:
  struct PodState {
    int version = 0;
    bool ready = true;
    std::string ip;
  };

  static std::string PodName(size_t pod) { return Cat("p", pod); }
  static std::string ServiceOf(size_t pod) { return Cat("s", pod % kServices); }

  std::string Annotation(size_t pod) const {
    return Cat(R"({"name":")", ServiceOf(pod), R"(","version":")", pods_[pod].version,
               R"(","nodes":[{"address":":8080"}]})");
  }

  void Create(size_t pod) {
    pods_[pod] = {.ip = Cat("127.0.1.", 1 + (random_() % 250))};
    space_.AddPod(PodName(pod), Declaring(ServiceOf(pod), pods_[pod].ip, Annotation(pod)));
  }

  void Churn(Duration length) {
    for (const Deadline end = After(length); std::chrono::steady_clock::now() < end; ++changes_) {
      const size_t pod = random_() % kPods;
      PodState& state = pods_[pod];
      if (const auto kind = random_() % 4; kind == 0) {
        space_.DeletePod(PodName(pod));
        Create(pod);
      } else if (kind == 1) {
        space_.SetReady(PodName(pod), state.ready = !state.ready);
      } else {
        state.version = (state.version + 1) % 3;
        space_.Annotate(PodName(pod), "micro.mu/service-" + ServiceOf(pod), Annotation(pod));
      }
    }
  }

  void Fault(int round) {
    Churn(500ms);
    if (round % 16 == 5) {
      relay_.Cut();
      Churn(300ms);
      cluster_.KillApiServer();
      cluster_.StartApiServer();
      relay_.Restore();
    } else if (round % 8 == 2) {
      cluster_.SignalApiServer(SIGSTOP);
      Eventually([&] { return !registry_->Health().synced(); });
      cluster_.SignalApiServer(SIGCONT);
    } else if (round % 4 == 3) {
      relay_.Blackhole();
    } else {
      relay_.Cut();
      if (round % 2 == 0) Churn(1s);
      relay_.Restore();
    }
    Churn(1s);
    // A connection that drops every packet never hears that its client has gone.
    if (round % 4 == 3) Eventually([&] { return Agrees(false); });
    relay_.Cut();
    relay_.Restore();
  }

  bool Agrees(bool with_slow_consumer) {
    Lines truth;
    for (size_t pod = 0; pod < kPods; ++pod) {
      if (!pods_[pod].ready) continue;
      truth.push_back(Cat(ServiceOf(pod), "@", pods_[pod].version, " ", PodName(pod), ".",
                          space_.name(), ":8080=", pods_[pod].ip, ":8080"));
    }
    std::ranges::sort(truth);
    Lines resolved;
    for (size_t service = 0; service < kServices; ++service) {
      std::ranges::move(Resolve(*registry_, ServiceOf(service)), std::back_inserter(resolved));
    }
    if (with_slow_consumer) Checked([&] { slow_fold_.Drain(slow_); });
    const std::lock_guard lock(mutex_);
    return registry_->Health().synced() && resolved == truth && fast_fold_.lines() == truth &&
           (!with_slow_consumer || slow_fold_.lines() == truth);
  }

  void Checked(const std::function<void()>& fold) {
    try {
      fold();
    } catch (const std::runtime_error& error) {
      std::cout << error.what() << "\n";
      ++wrong_;
    }
  }

  static Usage Median(std::span<Usage> samples) {
    Usage median;
    for (const auto field : {&Usage::memory_kib, &Usage::threads, &Usage::descriptors}) {
      std::ranges::sort(samples, {}, field);
      median.*field = samples[samples.size() / 2].*field;
    }
    return median;
  }

  static void Show(const std::string& when, const Usage& usage) {
    std::cout << when << ": " << usage.memory_kib << " KiB, " << usage.threads << " threads, "
              << usage.descriptors << " descriptors\n"
              << std::flush;
  }

  ControlPlane cluster_;
  Space space_{cluster_};
  Relay relay_{cluster_.port()};
  std::mt19937 random_{1};
  std::vector<PodState> pods_{kPods};
  long changes_ = 0;
  std::atomic<long> results_ = 0;
  std::atomic<int> wrong_ = 0;
  std::shared_ptr<Registry> registry_;
  std::mutex mutex_;
  Fold fast_fold_;
  Fold slow_fold_;
  Watcher slow_{nullptr};
  Subscription fast_;
};

}  // namespace
}  // namespace podreg::test

int main(int argc, char** argv) {
  return podreg::test::RunTool([&] {
    const std::chrono::seconds length(std::max(1, argc > 1 ? std::stoi(argv[1]) : 600));
    return podreg::test::Soak().Run(length);
  });
}
