#include "podreg/client/clock.h"

#include "test/support/testing.h"

namespace podreg::test {
namespace {

TEST_CASE("a deadline saturates, and may start before the machine did") {
  for (const Deadline start : {Deadline() - 1h, Deadline(), Deadline() + 1h}) {
    CHECK(After(1s, start) == start + 1s);
    CHECK(After(-1s, start) == start);
    CHECK(After(Duration::max(), start) == kNoDeadline);
  }
  CHECK(After(1s, Deadline::min()) == Deadline::min() + 1s);
  CHECK(After(1s, kNoDeadline) == kNoDeadline);
}

}  // namespace
}  // namespace podreg::test
