#include "registry/policy/stored_policy.h"

#include <algorithm>

#include "absl/random/random.h"
#include "absl/strings/ascii.h"
#include "client/base/hash.h"
#include "client/base/status.h"
#include "client/base/worker.h"
#include "registry/policy/edits.h"
#include "registry/policy/keys.h"
#include "registry/policy/objections.h"

namespace podreg::internal {
namespace {

constexpr int kMostAttempts = 20;

// Every other spelling of a key goes, or it would still count.
PairChanges AnnotationsFor(const PairChanges& edits, const Holder& holder) {
  PairChanges annotations;
  for (const auto& [annotation, value] : holder.annotations) {
    if (edits.contains(PolicyKeyOf(annotation))) annotations[annotation] = std::nullopt;
  }
  for (const auto& [key, value] : edits) {
    if (value) annotations[AnnotationFor(key)] = value;
  }
  return annotations;
}

}  // namespace

absl::StatusOr<Policy> StoredPolicy::Read() {
  PODREG_ASSIGN_OR_RETURN(listed_, services_.List(namespace_, NextCall()));
  holders_.clear();
  for (const ObjectPtr& service : listed_) {
    Holder holder = ToHolder(*service);
    if (ServiceOf(holder) == name_)
      holders_.push_back(std::make_shared<const Holder>(std::move(holder)));
  }
  SortHolders(holders_);
  return PolicyIn(holders_);
}

absl::StatusOr<PolicyOutcome> StoredPolicy::Change(
    const PolicyChange& change, const PolicyOptions& options,
    const std::function<absl::StatusOr<Snapshot>()>& look_up) {
  PODREG_RETURN_IF_ERROR(CheckValues(change));
  PODREG_ASSIGN_OR_RETURN(const Policy first, Read());
  const absl::StatusOr<Snapshot> found = look_up();
  // Only a promotion cannot be worked out without the pods.
  const bool can_do_without = options.force && !std::holds_alternative<PromoteVersion>(change);
  if (!found.ok() && !absl::IsNotFound(found.status()) && !can_do_without) return found.status();
  const Snapshot snapshot = SnapshotControl::Narrowed(found.value_or(Snapshot()), namespace_);
  for (int attempts = 1;; ++attempts) {
    absl::StatusOr<PolicyOutcome> outcome = Attempt(change, options, snapshot, first.aborted);
    if (!absl::IsAborted(outcome.status()) || attempts == kMostAttempts) return outcome;
    Sleep(*RealClock(), Duration(absl::Uniform(absl::BitGen(), 0, 10 * attempts)), call_.stop);
    PODREG_RETURN_IF_ERROR(Read().status());
  }
}

absl::StatusOr<PolicyOutcome> StoredPolicy::Attempt(const PolicyChange& change,
                                                    const PolicyOptions& options,
                                                    const Snapshot& snapshot,
                                                    const Policy::Names& known_aborts) {
  const Policy before = PolicyIn(holders_);
  if (options.only_if) PODREG_RETURN_IF_ERROR(options.only_if(before));
  const PodsByVersion pods(snapshot);
  const PairChanges edits = EditsFor(change, before, pods);
  const std::vector<Rewrite> rewrites = RewritesFor(edits);
  std::vector<HolderPtr> next;
  std::ranges::transform(rewrites, std::back_inserter(next), &Rewrite::holder);
  const auto after = std::make_shared<const Policy>(PolicyIn(next));

  const std::string refusal =
      Cat("nothing was changed for ", Quote(name_), " in namespace ", namespace_, ": ");
  for (const std::string& version : before.aborted) {
    if (!known_aborts.contains(version) && !after->aborted.contains(version))
      return Invalid(refusal, "someone has just aborted version ", Quote(version));
  }
  if (!options.force) {
    const std::string objection = ObjectionTo({change, before, *after, snapshot, pods});
    if (!objection.empty()) return Invalid(refusal, objection, kForceHint);
  }
  for (const Rewrite& rewrite : rewrites) {
    if (!rewrite.annotations.empty() && !options.dry_run) PODREG_RETURN_IF_ERROR(Write(rewrite));
  }
  return PolicyOutcome{*after, SnapshotControl::Under(snapshot, after), !edits.empty()};
}

// One for each holder. Aborts move from a superseded one to the first, which is written before it.
std::vector<StoredPolicy::Rewrite> StoredPolicy::RewritesFor(const PairChanges& edits) const {
  std::vector<Rewrite> rewrites;
  const auto add = [&](Holder holder, const PairChanges& by_key) {
    PairChanges annotations = AnnotationsFor(by_key, holder);
    ApplyChanges(annotations, holder.annotations);
    rewrites.push_back({std::make_shared<const Holder>(std::move(holder)), std::move(annotations)});
  };
  PairChanges of_first = edits;
  if (holders_.empty() && !edits.empty()) of_first[kServiceKey] = name_;
  add(holders_.empty() ? Holder{namespace_, NameForNewHolder()} : *holders_.front(), of_first);
  for (size_t i = 1; i < holders_.size(); ++i) {
    const HolderPtr& other = holders_[i];
    const bool moves = edits.contains(kAbortedKey) && IsSuperseded(*other, *holders_.front());
    add(*other, moves ? PairChanges{{kAbortedKey, std::nullopt}} : PairChanges());
  }
  return rewrites;
}

absl::Status StoredPolicy::Write(const Rewrite& rewrite) {
  const std::string& name = rewrite.holder->own_name;
  const Object* listed = FindService(name);
  return listed != nullptr ? services_.Annotate(*listed, rewrite.annotations, NextCall())
                           : services_.Create(namespace_, name, rewrite.annotations, NextCall());
}

const Object* StoredPolicy::FindService(std::string_view name) const {
  const auto found = std::ranges::find(listed_, name, &Object::name);
  return found == listed_.end() ? nullptr : found->get();
}

// Two who create one at once choose the same name, so only one succeeds.
std::string StoredPolicy::NameForNewHolder() const {
  // A Service's name is a DNS label, of at most 63 characters.
  constexpr size_t kMostLetters = 47;
  std::string letters = absl::AsciiStrToLower(name_.substr(0, kMostLetters));
  std::ranges::replace_if(letters, std::not_fn(absl::ascii_isalnum), '-');
  std::string name = "podreg-" + letters;
  bool needs_hash = letters != name_ || letters.ends_with('-');
  for (std::string seed = name_; needs_hash || FindService(name) != nullptr; seed += "+") {
    name = Cat("podreg-", letters, "-", absl::Hex(StableHash(seed) >> 32U, absl::kZeroPad8));
    needs_hash = false;
  }
  return name;
}

}  // namespace podreg::internal
