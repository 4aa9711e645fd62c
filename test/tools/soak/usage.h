// Whether a process's memory, threads and descriptors grow.
#pragma once

#include <sys/types.h>

#include <algorithm>
#include <cstdio>
#include <filesystem>
#include <span>
#include <vector>

#include "test/support/sandbox.h"

namespace podreg::test {

class UsageLog {
 public:
  UsageLog(std::string label, pid_t pid) : label_(std::move(label)), pid_(std::to_string(pid)) {}

  void Sample() {
    samples_.push_back({.memory_kib = ProcessStatus("VmRSS", pid_),
                        .threads = ProcessStatus("Threads", pid_),
                        .descriptors = std::distance(
                            std::filesystem::directory_iterator("/proc/" + pid_ + "/fd"), {})});
  }

  void ShowLast(const std::string& when) const { Show(when, samples_.back()); }

  // Prints and compares the last quarter of the samples and the second, which is past warming up.
  bool IsFlat() const {
    const std::span all(samples_);
    const size_t quarter = std::max<size_t>(all.size() / 4, 1);
    const Usage early = Median(all.first(std::min(2 * quarter, all.size())).last(quarter));
    const Usage late = Median(all.last(quarter));
    Show("second quarter", early);
    Show("last quarter", late);
    return late.memory_kib <= early.memory_kib * 11 / 10 && late.threads <= early.threads + 3 &&
           late.descriptors <= early.descriptors + 12;
  }

 private:
  struct Usage {
    long memory_kib = 0;
    long threads = 0;
    long descriptors = 0;
  };

  // It leaves out connections that are closing.
  static Usage Median(std::span<const Usage> part) {
    std::vector<Usage> sorted(part.begin(), part.end());
    Usage median;
    for (const auto field : {&Usage::memory_kib, &Usage::threads, &Usage::descriptors}) {
      std::ranges::sort(sorted, {}, field);
      median.*field = sorted[sorted.size() / 2].*field;
    }
    return median;
  }

  void Show(const std::string& when, const Usage& usage) const {
    std::printf("%s, %s: %ld KiB, %ld threads, %ld descriptors\n", label_.c_str(), when.c_str(),
                usage.memory_kib, usage.threads, usage.descriptors);
  }

  std::string label_;
  std::string pid_;
  std::vector<Usage> samples_;
};

}  // namespace podreg::test
