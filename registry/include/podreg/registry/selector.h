// Chooses a node for each call, for any client that dials by address.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "podreg/registry/registry.h"

namespace podreg {

namespace internal {
struct NodeHandle;
class PickerState;
struct SelectorState;
}  // namespace internal

// Each chooses within one group of the plan, after the shares have chosen the group, and gives each
// node its part by its weight and zone.
enum class Strategy {
  kRoundRobin,
  kRandom,
  // Another name for kRandom.
  kWeighted = kRandom,
  // Of two random nodes, the one with fewer live Choice objects for its part.
  kLeastInFlight,
  // A key stays with its node for as long as that node is eligible.
  kConsistentHash,
};

struct SelectorOptions {
  Strategy strategy = Strategy::kRoundRobin;

  // Filters. An empty one matches everything.
  std::string version{};
  // Each pair must be in the node's metadata or, if the node lacks the key, in the version's
  // metadata as its own pod states it.
  Metadata metadata{};
  // The node's own pod must list an endpoint of this name.
  std::string endpoint{};

  // The caller's. In each group, this zone takes the calls that it has room for.
  std::string zone{};

  // A node that fails this often in a row is left out, unless all are. The time doubles with each
  // failure after its return, until a success.
  int failures_to_eject = 5;
  Duration min_ejection = std::chrono::seconds(1);
  Duration max_ejection = std::chrono::minutes(1);
  std::shared_ptr<const Clock> clock = RealClock();

  // As a target's namespace=.
  std::string namespace_name{};
};

struct PickOptions {
  // Only kConsistentHash uses it.
  std::string_view key{};
  // For a retry: these are left out, unless no other node that may take calls would remain.
  std::vector<Node> tried{};
  // Ends the wait for the first sync, with DeadlineExceeded or Cancelled.
  CallOptions call{};
};

// One call's node. Keep it until the call ends. It may outlive its selector and move between
// threads; a moved-from one must not be used.
class [[nodiscard]] Choice {
 public:
  Choice(Choice&& other) noexcept = default;
  Choice& operator=(Choice&& other) noexcept;
  ~Choice();

  const Node& node() const { return *node_; }
  const std::string& version() const;
  // The node's version with all of its nodes, as the selector has it when this is first called, and
  // always with node(). That takes time in proportion to them, once after each change.
  const Service& service() const;

  // Say how the call went with one of these. An error is your application's, such as an HTTP 500,
  // and a failure the node's, which leads to its ejection. Through podregd, both count as failed
  // calls in `podreg top` and `podreg rollout`.
  void ReportSuccess() const;
  void ReportError() const;
  void ReportFailure() const;

 private:
  friend class internal::PickerState;
  Choice(std::shared_ptr<const internal::NodeHandle> handle, bool counted);

  std::shared_ptr<const internal::NodeHandle> handle_;
  const Node* node_;
  mutable std::shared_ptr<const Service> service_;
  bool counted_;
};

// A selector's handle for one thread at a time. Its picks take no lock and write nothing that
// another picker reads, but for the counts of kLeastInFlight.
class [[nodiscard]] Picker {
 public:
  Picker(Picker&& other) noexcept;
  Picker& operator=(Picker&& other) noexcept;
  ~Picker();

  // As those of Selector.
  absl::StatusOr<Choice> Pick(std::string_view key = {});
  absl::StatusOr<Choice> PickWith(const PickOptions& options);

 private:
  friend class Selector;
  explicit Picker(std::shared_ptr<internal::SelectorState> selector);

  std::unique_ptr<internal::PickerState> state_;
};

// Thread-safe. It keeps its registry alive, and copies share one state.
class [[nodiscard]] Selector {
 public:
  // `target` is as for ParseTarget. Sends no request. Until the service has synced, a pick blocks
  // as GetService does.
  static absl::StatusOr<Selector> Create(std::shared_ptr<Registry> registry,
                                         std::string_view target,
                                         const SelectorOptions& options = {});

  // Moving copies, so that no selector is ever left empty.
  Selector(const Selector&) = default;
  Selector& operator=(const Selector&) = default;

  // Only kConsistentHash uses `key`. If no node may be called, the error is Plan::why_empty.
  absl::StatusOr<Choice> Pick(std::string_view key = {}) const;
  absl::StatusOr<Choice> PickWith(const PickOptions& options) const;

  // For a thread that picks often. Failures and in-flight counts stay shared.
  Picker NewPicker() const;

 private:
  struct Shared;
  explicit Selector(std::shared_ptr<Shared> shared) : shared_(std::move(shared)) {}

  std::shared_ptr<Shared> shared_;
};

}  // namespace podreg
