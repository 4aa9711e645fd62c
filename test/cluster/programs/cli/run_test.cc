// podreg run, as the init of its command.
#include <fcntl.h>

#include <csignal>
#include <cstdlib>

#include "client/base/file.h"
#include "test/cluster/registry/announcing.h"
#include "test/support/sockets.h"

namespace podreg::test {
namespace {

const std::string kIdle = "echo up; while :; do sleep 0.05; done";

TEST_CASE_METHOD(Announcing, "run passes on signals and the exit code", "[write]") {
  Process process(RunScript("trap 'exit 7' USR1; echo up; while :; do sleep 0.05; done"));
  process.AwaitOutput("up");
  process.Signal(SIGUSR1);
  CHECK(process.Wait() == 7);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{created, deleted});
  CHECK(Run(RunScript("kill -9 $$")).code == 128 + SIGKILL);
  CHECK(Refused(Run(Podreg({"run", "s", "--address", ":1", "--pod", "p", "--", "/no/such"})), 127,
                "cannot run"));
  CHECK(Refused(Run(Podreg({"run", "s", "--address", ":1", "--pod", "q", "--", "echo", "ran"})), 3,
                "no pod"));
  CHECK(space.Annotations("p").empty());
}

TEST_CASE_METHOD(Announcing, "run passes on signals while a withdrawal is stuck", "[write]") {
  Process process(
      RunScript("trap 'echo stopping; exit 0' TERM; trap 'echo serving' USR1; echo up; while :; do "
                "sleep 0.05; done"));
  process.AwaitOutput("up");
  cluster.SignalApiServer(SIGSTOP);
  process.Signal(SIGINT);
  process.Signal(SIGTERM);
  const bool stopped = Eventually([&] { return Contains(process.out(), "stopping"); });
  cluster.SignalApiServer(SIGCONT);
  CHECK(stopped);
  CHECK(process.Wait() == 0);
  CHECK_FALSE(Contains(process.err(), "cannot withdraw"));
}

TEST_CASE_METHOD(Announcing, "run withdraws, drains, and only then stops the command", "[write]") {
  const bool endless_drain = GENERATE(false, true);
  Process process(
      RunScript("trap 'echo stopping; exit 0' TERM; trap 'echo serving' USR1; echo up; "
                "while :; do sleep 0.05; done",
                endless_drain ? "24h" : "10ms"));
  process.AwaitOutput("up");
  process.Signal(SIGTERM);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{created, deleted});
  if (endless_drain) {
    process.Signal(SIGUSR1);
    process.AwaitOutput("serving");
    CHECK_FALSE(Contains(process.out(), "stopping"));
    process.Signal(SIGTERM);
  }
  CHECK(process.Wait() == 0);
  CHECK(Contains(process.out(), "stopping"));
}

TEST_CASE_METHOD(Announcing, "run passes on every signal that can be passed on", "[write]") {
  std::vector<int> numbers;
  std::string traps;
  for (int number = 1; number <= SIGRTMAX; ++number) {
    const bool reserved = number > SIGSYS && number < SIGRTMIN;
    if (reserved ||
        std::ranges::count(std::array{SIGKILL, SIGSTOP, SIGCHLD, SIGTERM, SIGINT}, number) > 0)
      continue;
    numbers.push_back(number);
    traps += Cat("trap 'echo got ", number, ".' ", number, "; ");
  }
  Process process(RunScript(traps + kIdle));
  process.AwaitOutput("up");
  for (const int number : numbers) {
    process.Signal(number);
    process.AwaitOutput(Cat("got ", number, "."));
  }
  CHECK(process.lines().size() == numbers.size() + 1);
  CHECK(Resolve(*space.Open(), "s").size() == 1);
}

TEST_CASE_METHOD(Announcing, "run drains before it passes on its --stop-signal", "[write]") {
  Argv argv =
      RunScript("trap 'echo stopping; exit 0' QUIT; trap 'echo serving' USR1; " + kIdle, "24h");
  argv.insert(std::ranges::find(argv, "--"), {"--stop-signal", GENERATE("QUIT", "sigquit", "3")});
  Process process(argv);
  process.AwaitOutput("up");
  process.Signal(SIGQUIT);
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{created, deleted});
  process.Signal(SIGUSR1);
  process.AwaitOutput("serving");
  CHECK_FALSE(Contains(process.out(), "stopping"));
  process.Signal(SIGQUIT);
  CHECK(process.Wait() == 0);
  CHECK(Contains(process.out(), "stopping"));
  for (const char* bad : {"KILL", "QUITE", "0", "99", "RTMIN+99", ""}) {
    CHECK(Refused(Run(Podreg({"run", "s", "--address", ":1", "--stop-signal", bad, "--", "true"})),
                  2, "--stop-signal"));
  }
}

TEST_CASE_METHOD(Announcing,
                 "one Ctrl-C reaches the command once, after the drain, and it reads its terminal",
                 "[write]") {
  const internal::Descriptor terminal(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC));
  std::array<char, 64> path{};
  REQUIRE(
      (unlockpt(terminal.get()) == 0 && ptsname_r(terminal.get(), path.data(), path.size()) == 0));
  const bool endless_drain = GENERATE(false, true);
  Argv argv = RunScript(
      "trap 'echo interrupted' INT; echo up; while :; do read -r line && echo \"read $line\"; done",
      endless_drain ? "24h" : "10ms");
  argv.insert(argv.begin(), {"sh", "-c", R"(exec setsid --ctty --wait "$@" <"$0")", path.data()});
  Process process(argv);
  process.AwaitOutput("up");
  const auto type = [&](std::string_view keys) {
    REQUIRE(write(terminal.get(), keys.data(), keys.size()) > 0);
  };
  type("\x03");
  CHECK(Lines{NextLine(watch), NextLine(watch)} == Lines{created, deleted});
  if (!endless_drain) process.AwaitOutput("interrupted");
  type("this\n");
  process.AwaitOutput("read this");
  CHECK(std::ranges::count(process.lines(), "interrupted") == (endless_drain ? 0 : 1));
  type("\x1c");
  CHECK(process.Wait() == 128 + SIGQUIT);
}

TEST_CASE_METHOD(Announcing, "the command inherits what run did, and nothing of run's own",
                 "[write]") {
  const std::string report =
      "exec sh -c 'ls /proc/self/fd; env; grep -E \"^Sig(Blk|Ign)\" /proc/self/status'";
  const auto inherited = [](Argv argv) {
    argv.insert(argv.begin(), {"sh", "-c", R"(trap '' HUP; exec "$@" 7</dev/null)", "sh"});
    return MustRun(argv);
  };
  CHECK(inherited(RunScript(report)) == inherited({"sh", "-c", report}));
}

}  // namespace
}  // namespace podreg::test
