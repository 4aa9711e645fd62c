// What the floor and podreg's watcher report to watch_bench, at the same small cost to both.
#pragma once

#include <chrono>
#include <cstdio>
#include <vector>

namespace podreg::bench {

// Every count that the benchmark waits for is a multiple of this.
inline constexpr long kReportEvery = 100;

class Tally {
 public:
  // Reports the first sync.
  explicit Tally(long pods) : count_(pods) { Report(); }

  // One event. Each report gives the arrival times since the last.
  void Add() {
    times_.push_back(std::chrono::system_clock::now().time_since_epoch().count());
    if (++count_ % kReportEvery == 0) Report();
  }

 private:
  void Report() {
    std::printf("count %ld", count_);
    for (const long time : times_) std::printf(" %ld", time);
    std::printf("\n");
    (void)std::fflush(stdout);
    times_.clear();
  }

  long count_;
  std::vector<long> times_;
};

}  // namespace podreg::bench
