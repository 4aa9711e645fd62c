#include "test/unit/registry/read_model.h"

namespace podreg::test::model {
namespace {

TEST_CASE("folded results, GetService and a plain model agree at every quiet point", "[model]") {
  const std::string disagreement = FindDisagreement(Sabotage::kNone);
  INFO(disagreement);
  CHECK(disagreement.empty());
}

TEST_CASE("the model test fails when a rule is broken on purpose", "[model]") {
  const Sabotage sabotage =
      GENERATE(Sabotage::kHighestWins, Sabotage::kNoFence, Sabotage::kReadyIgnored,
               Sabotage::kNoRelist, Sabotage::kLostResult, Sabotage::kFollowsResults);
  CHECK(Contains(FindDisagreement(sabotage), "Falsifiable"));
}

}  // namespace
}  // namespace podreg::test::model
