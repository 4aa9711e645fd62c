// Whether one process's watches have come as far as another's.
#include "watcher/cache/position.h"

#include "test/support/testing.h"

namespace podreg::test {
namespace {

using internal::LastChange;
using internal::WatchPosition;

struct Watches {
  explicit Watches(const std::map<std::string, LastChange>& by_namespace) {
    for (const auto& [name, last] : by_namespace) {
      const auto& watch = each[name] = std::make_shared<WatchPosition>();
      watch->Identify({.resource = Resource::Pods(), .namespace_name = name});
      watch->Expect(last);
      watch->Reach(last.version, last.count);
      all.Add(watch);
    }
  }

  bool HasReached(const Watches& other, Deadline since = kNoDeadline) const {
    return all.HasReached(other.all.Text(), since);
  }

  std::map<std::string, std::shared_ptr<WatchPosition>> each;
  internal::Positions all;
};

TEST_CASE("each watch is compared with its like") {
  const Watches theirs({{"a", {10}}, {"b", {500}}});
  CHECK(Watches({{"a", {10}}, {"b", {500}}}).HasReached(theirs));
  CHECK_FALSE(Watches({{"a", {9}}, {"b", {900}}}).HasReached(theirs));
  CHECK(Watches({{"a", {10}}, {"c", {1}}}).HasReached(theirs));
  CHECK_FALSE(Watches({{"*", {499}}}).HasReached(theirs));
  CHECK(Watches({{"*", {500}}}).HasReached(theirs));
  for (const char* nonsense : {"", "_-_", "x", "x--1", "x-99999999999999999999999"})
    CHECK(theirs.all.HasReached(nonsense, kNoDeadline));
}

TEST_CASE("a later list is reached by a watch that has the same objects") {
  const Watches listed({{"a", {.version = 900, .newest = 50, .count = 3}}});
  CHECK(Watches({{"a", {.version = 50, .count = 3}}}).HasReached(listed));
  CHECK_FALSE(Watches({{"a", {.version = 60, .count = 4}}}).HasReached(listed));
  CHECK_FALSE(Watches({{"a", {.version = 49, .count = 3}}}).HasReached(listed));
}

TEST_CASE("only the server's word, from after the client came, voids its position") {
  const Watches theirs({{"a", {900}}});
  const Watches ours({{"a", {50}}});
  WatchPosition& watch = *ours.each.at("a");
  // Before the machine started, so that the test does not depend on its uptime.
  const Deadline came = Deadline() - 1h;
  CHECK_FALSE(Watches({{"a", {50}}}).HasReached(theirs, came));
  watch.Confirm(60, came - 1s);
  const std::stop_token first = watch.UntilDoubted();
  CHECK_FALSE(ours.HasReached(theirs, came));
  CHECK(first.stop_requested());
  watch.Confirm(900, came + 1s);
  CHECK_FALSE(ours.HasReached(theirs, came));
  watch.Confirm(899, came + 1s);
  CHECK(ours.HasReached(theirs, came));
}

}  // namespace
}  // namespace podreg::test
