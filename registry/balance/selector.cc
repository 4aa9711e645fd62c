#include "podreg/registry/selector.h"

#include "client/base/mutex.h"
#include "client/base/status.h"
#include "registry/api/other_reader.h"
#include "registry/balance/picker_state.h"

namespace podreg {

Choice::Choice(std::shared_ptr<const internal::NodeHandle> handle, bool counted)
    : handle_(std::move(handle)), node_(&handle_->tracked->node), counted_(counted) {
  if (counted_) ++handle_->tracked->history->in_flight;
}

Choice& Choice::operator=(Choice&& other) noexcept {
  Choice taken(std::move(other));
  std::swap(handle_, taken.handle_);
  std::swap(node_, taken.node_);
  std::swap(service_, taken.service_);
  std::swap(counted_, taken.counted_);
  return *this;
}

Choice::~Choice() {
  if (handle_ && counted_) --handle_->tracked->history->in_flight;
}

const std::string& Choice::version() const { return handle_->tracked->entry->version; }

const Service& Choice::service() const {
  return handle_->selector->VersionOf(*handle_->tracked, service_);
}

void Choice::ReportSuccess() const {
  if (handle_->counter) ++handle_->counter->ok;
  handle_->selector->NoteSuccess(*handle_->tracked->history);
}

void Choice::ReportError() const {
  if (handle_->counter) ++handle_->counter->failed;
  handle_->selector->NoteSuccess(*handle_->tracked->history);
}

void Choice::ReportFailure() const {
  if (handle_->counter) ++handle_->counter->failed;
  handle_->selector->NoteFailure(*handle_->tracked);
}

Picker::Picker(std::shared_ptr<internal::SelectorState> selector)
    : state_(std::make_unique<internal::PickerState>(std::move(selector))) {}
Picker::Picker(Picker&& other) noexcept = default;
Picker& Picker::operator=(Picker&& other) noexcept = default;
Picker::~Picker() = default;

absl::StatusOr<Choice> Picker::Pick(std::string_view key) { return PickWith({.key = key}); }

absl::StatusOr<Choice> Picker::PickWith(const PickOptions& options) {
  if (!state_) return absl::CancelledError("the picker was moved");
  if (!state_->IsCurrent()) {
    PODREG_ASSIGN_OR_RETURN(auto table, state_->selector().CurrentTable(options.call));
    state_->Adopt(std::move(table));
  }
  return state_->Pick(options.key, options.tried);
}

struct Selector::Shared {
  explicit Shared(std::shared_ptr<internal::SelectorState> selector)
      : picker(selector), state(std::move(selector)) {}

  internal::Mutex mutex;
  internal::PickerState picker ABSL_GUARDED_BY(mutex);
  const std::shared_ptr<internal::SelectorState> state;
};

absl::StatusOr<Selector> Selector::Create(std::shared_ptr<Registry> registry,
                                          std::string_view target, const SelectorOptions& options) {
  if (!registry || !options.clock || target.empty()) {
    return internal::Invalid("a selector needs a registry, a service's name and a clock");
  }
  if (options.failures_to_eject < 1 || options.min_ejection <= Duration::zero() ||
      options.max_ejection < options.min_ejection) {
    return internal::Invalid(
        "failures_to_eject and min_ejection must be positive, and max_ejection at least as long");
  }
  PODREG_ASSIGN_OR_RETURN(Target dialled,
                          ParseTarget(target, {.version = options.version,
                                               .namespace_name = options.namespace_name,
                                               .metadata = options.metadata}));
  PODREG_ASSIGN_OR_RETURN(auto other, internal::OtherReader(*registry, dialled));
  if (other) registry = std::move(other);
  return Selector(std::make_shared<Shared>(
      std::make_shared<internal::SelectorState>(std::move(registry), std::move(dialled), options)));
}

absl::StatusOr<Choice> Selector::Pick(std::string_view key) const { return PickWith({.key = key}); }

absl::StatusOr<Choice> Selector::PickWith(const PickOptions& options) const {
  Shared& shared = *shared_;
  internal::MutexLock lock(shared.mutex);
  if (!shared.picker.IsCurrent()) {
    // A lookup may block, and other threads must not queue up behind it.
    lock.Unlock();
    PODREG_ASSIGN_OR_RETURN(auto table, shared.state->CurrentTable(options.call));
    lock.Lock();
    shared.picker.Adopt(std::move(table));
  }
  return shared.picker.Pick(options.key, options.tried);
}

Picker Selector::NewPicker() const { return Picker(shared_->state); }

}  // namespace podreg
