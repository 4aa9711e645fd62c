#include "registry/read/node_change.h"

#include <tuple>

#include "client/base/strings.h"

namespace podreg::internal {

Action NodeChange::action() const {
  if (!before) return Action::kCreate;
  return after ? Action::kUpdate : Action::kDelete;
}

std::string NodeChange::Key() const {
  const LiveEntry& entry = *subject().entry;
  return Cat(by_namespace ? entry.namespace_name() : "", "/", entry.name().size(), ":",
             entry.version().size(), ":", entry.name(), entry.version(), subject().node->id());
}

bool NodeChange::IsEmpty() const {
  if (!before || !after) return !before && !after;
  return LookAlike(*before.entry, *before.node, *after.entry, *after.node);
}

void NodeChange::Order(std::span<NodeChange> batch) {
  if (batch.size() < 2) return;
  std::ranges::sort(batch, {}, [](const NodeChange& change) {
    const LiveEntry& entry = *change.subject().entry;
    return std::tuple(change.action(), entry.name(), entry.origin(), entry.version(),
                      change.subject().node->id());
  });
}

absl::StatusOr<Result> NextResult(NodeQueue& queue, Deadline deadline) {
  const auto take_run = [](Backlog<NodeChange>& backlog) {
    std::vector<NodeChange> run;
    backlog.PopRun(run, [](const NodeChange& first, const NodeChange& next) {
      return first.subject().entry == next.subject().entry && first.action() == next.action();
    });
    return run;
  };
  const std::vector<NodeChange> run = queue.Wait(deadline, *RealClock(), take_run);
  if (run.empty()) {
    return queue.stopped() ? absl::CancelledError("the watcher was stopped")
                           : absl::DeadlineExceededError("no change");
  }
  const LiveEntry& entry = *run.front().subject().entry;
  Result result{.action = run.front().action(), .service = entry.ToService()};
  for (const NodeChange& change : run) {
    result.service.nodes.push_back(entry.ToNode(*change.subject().node));
  }
  return result;
}

}  // namespace podreg::internal
