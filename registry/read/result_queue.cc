#include "registry/read/result_queue.h"

#include <tuple>

#include "client/base/strings.h"
#include "client/base/wait.h"

namespace podreg::internal {

Action NodeChange::action() const {
  if (!before) return Action::kCreate;
  return after ? Action::kUpdate : Action::kDelete;
}

std::string NodeChange::Key() const {
  const LiveEntry& entry = *subject().entry;
  return Cat(entry.name().size(), ":", entry.version().size(), ":", entry.name(), entry.version(),
             subject().node->id());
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

void ResultQueue::Replay(std::span<const NodeChange> part) {
  const std::lock_guard lock(mutex_);
  backlog_.Seed(part);
}

void ResultQueue::Push(std::span<const NodeChange> batch) {
  if (batch.empty()) return;
  {
    const std::lock_guard lock(mutex_);
    if (!stopped_) backlog_.Push(batch);
  }
  changed_.notify_all();
}

absl::Status ResultQueue::Next(Deadline deadline, ResultBuffer& buffer) {
  auto& [result, run, endpoints] = buffer;
  {
    std::unique_lock lock(mutex_);
    WaitUntil(changed_, lock, deadline, [&] { return ready(); });
    if (stopped_) return absl::CancelledError("the watcher was stopped");
    if (backlog_.empty()) return absl::DeadlineExceededError("no change");
    backlog_.PopRun(run, [](const NodeChange& first, const NodeChange& next) {
      return first.subject().entry == next.subject().entry && first.action() == next.action();
    });
  }
  const LiveEntry& entry = *run.front().subject().entry;
  result.action = run.front().action();
  entry.FillService(result.service);
  if (endpoints != entry.endpoints) {
    endpoints = entry.endpoints;
    result.service.endpoints = entry.endpoint_list();
  }
  result.service.nodes.resize(run.size());
  for (size_t i = 0; i < run.size(); ++i) {
    entry.FillNode(*run[i].subject().node, result.service.nodes[i]);
  }
  run.clear();
  return absl::OkStatus();
}

void ResultQueue::Stop() {
  const std::lock_guard lock(mutex_);
  stopped_ = true;
  backlog_ = {};
  changed_.notify_all();
}

}  // namespace podreg::internal
