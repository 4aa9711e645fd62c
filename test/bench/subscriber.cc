// podreg under measurement, through its public API: a subscriber that is handed every result, those
// of the first sync too. With PODREG_DAEMON it reads through podregd. On SIGTERM it prints its
// final state. Usage: bench_podreg PODS
#include <podreg/registry/registry.h>

#include <csignal>
#include <numeric>
#include <optional>

#include "test/bench/tally.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): the benchmark sees it end
  if (argc != 2) return 2;
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, nullptr);

  std::vector<long> generations(std::stoul(argv[1]));
  long created = 0;
  std::optional<podreg::bench::Tally> tally;
  const auto on_result = [&](const podreg::Result& result) {
    const std::string& pod = result.service.nodes.front().pod;
    generations.at(std::stoul(pod.substr(pod.rfind('-') + 1))) =
        std::stol(result.service.metadata.at("gen"));
    if (tally) {
      tally->Add();
    } else if (++created == std::ssize(generations)) {
      tally.emplace(created);
    }
  };
  const auto registry = podreg::OpenRegistry("kubernetes").value();
  const podreg::Subscription subscription =
      registry->Subscribe({.replay = true}, on_result).value();
  int received = 0;
  sigwait(&term, &received);
  subscription.Stop();

  size_t nodes = 0;
  const std::vector<podreg::Service> services = registry->ListServices().value();
  for (const podreg::Service& service : services) nodes += service.nodes.size();
  (void)std::fprintf(stderr, "%zu nodes, generations %ld, %lu events\n", nodes,
                     std::accumulate(generations.begin(), generations.end(), 0L),
                     registry->Stats().events);
}
