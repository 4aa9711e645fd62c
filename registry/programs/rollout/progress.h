// What a rollout prints as it goes.
#pragma once

#include <string>
#include <string_view>

#include "podreg/client/clock.h"
#include "registry/programs/rollout/verdict.h"

namespace podreg::rollout {

// The counts behind a verdict, as a sentence.
std::string Counts(const Evidence& evidence, const std::string& version);

// A line, or a JSON object, for each event.
class Progress {
 public:
  explicit Progress(bool json) : json_(json) {}

  // `share` is the version's now, in percent.
  void Say(std::string_view event, double share, const std::string& text, const Evidence& evidence);
  // Whether a line for `topic` is due: it is new, or the last was a while ago.
  bool IsDue(const std::string& topic);

 private:
  const bool json_;
  std::string topic_;
  Deadline again_at_{};
};

}  // namespace podreg::rollout
