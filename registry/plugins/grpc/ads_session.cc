#include "registry/plugins/grpc/ads_session.h"

#include <algorithm>

#include "absl/hash/hash.h"
#include "absl/random/random.h"
#include "absl/strings/escaping.h"
#include "client/base/moving.h"
#include "client/base/status.h"

namespace podreg::internal {
namespace {

// Past it a name gets no answer at all.
constexpr size_t kMaxRefusedTargets = 100;
// A name weighs its bytes. A target has four for each group, and for those that have gone, which
// gRPC 1.51 keeps for 15 minutes. A fault that is over has the base's nodes, in a copy of its own.
constexpr size_t kMaxWeightOfTarget = 100'000;
constexpr size_t kLeastWeight = 128;
constexpr size_t kWeightOfFault = 20'000;
constexpr Duration kSettlingTime = std::chrono::seconds(1);

std::string ForLog(const std::string& text) { return absl::CHexEscape(text.substr(0, 500)); }

}  // namespace

AdsSession::AdsSession(Catalog& catalog, Catalog::Client& client, Refusals& refused_names)
    : catalog_(catalog),
      client_(client),
      refused_names_(refused_names),
      source_(catalog.options().caller_at ? catalog.options().caller_at(client.host()) : nullptr),
      salt_(absl::Uniform<uint32_t>(absl::InsecureBitGen())) {}

XdsCaller::Identity AdsSession::Review() {
  if (!source_) return {};
  found_ = source_->Identify();
  if (!found_.admission.ok()) return found_;
  const Caller caller = stated_.CompletedBy(found_);
  const bool has_changed = std::exchange(caller_, caller) != caller;
  for (auto& [name, target] : targets_) {
    if (has_changed) Aim(name, target);
    const bool was_free = !target.is_barred && !has_changed;
    if (!CheckAccess(target) || was_free || target.subscribed) continue;
    const absl::Status refusal = Subscribe(target);
    refusal.ok() ? catalog_.Renew(target.key, client_) : Refuse(target, refusal);
  }
  return found_;
}

absl::Status AdsSession::OnRequest(const xds::DiscoveryRequest& request) {
  if (!client_id_) {
    client_id_ = ForLog(request.node().id());
    stated_.zone.name = request.node().locality().zone();
    stated_.host = client_.host();
    stated_.namespace_name = NamespaceStatedBy(request.node());
    caller_ = stated_.CompletedBy(found_);
  }
  if (std::max(stated_.zone.name.size(), stated_.namespace_name.size()) > kMaxNameBytes) {
    return absl::ResourceExhaustedError(
        Cat("a namespace or a zone is limited to ", kMaxNameBytes, " bytes"));
  }
  if (request.has_error_detail()) {
    // It is not sent again: the same resource would meet the same refusal.
    Log(LogLevel::kWarning,
        Cat("the xDS client \"", *client_id_, "\" rejected ", ForLog(request.type_url()), ": ",
            ForLog(request.error_detail().message())));
  }
  const auto* const url = std::ranges::find(kResourceTypes, request.type_url());
  if (url == kResourceTypes.end()) return absl::OkStatus();
  const auto type = static_cast<Type>(url - kResourceTypes.begin());
  OfType& of = types_.at(type);

  const std::string& version = request.version_info();
  const bool resumes = !of.names_hash && !version.empty();
  if (resumes && type == kListeners) awaits_clusters_ = !types_[kClusters].names_hash;
  if (type == kClusters) awaits_clusters_ = false;
  if (resumes) {
    StreamVersion brought = StreamVersion::Parse(version);
    moves_ = std::max(moves_, brought.moves);
    if (!brought.position.empty()) of.floor = std::move(brought);
  }

  // A request with an old nonce counts too. Ignoring it could hide that the client dropped a name
  // before it asked for it again, and that it needs the resource anew.
  std::vector<std::string_view> names(request.resource_names().begin(),
                                      request.resource_names().end());
  std::ranges::sort(names);
  const auto repeats = [](auto& last, size_t hash) { return std::exchange(last, hash) == hash; };
  const bool same_names = repeats(of.names_hash, absl::HashOf(names));
  const bool same_nonce = repeats(of.nonce_hash, absl::HashOf(request.response_nonce()));
  // gRPC's C core merges a name's removal and its return into one request that shows neither, and
  // then waits for the resource. That may hide in any request, so all is sent once more after
  // churn.
  const bool repeated = same_names && same_nonce;
  if (repeated) SendAgain(type);
  const bool dropped = !same_names && Want(type, names, resumes);
  if (repeated || dropped) send_all_again_at_ = std::min(send_all_again_at_, After(kSettlingTime));
  LiftFloors();
  return absl::OkStatus();
}

bool AdsSession::Want(Type type, const std::vector<std::string_view>& names, bool brought) {
  OfType& of = types_.at(type);
  of.may_be_due = true;
  bool dropped = false;
  for (auto next = of.names.begin(); next != of.names.end();) {
    const auto one = next++;
    if (std::ranges::binary_search(names, std::string_view(one->first))) continue;
    dropped = true;
    const Targets::iterator target = one->second.target;
    target->second.names -= of.names.extract(one).mapped().weight;
    if (type == kListeners) target->second.route = {};
    if (target->second.names > 0) continue;
    Unsubscribe(target->second);
    targets_.erase(target);
  }
  for (const std::string_view text : names) {
    const std::string name(text);
    if (name.size() > kMaxResourceNameBytes || of.names.contains(name)) continue;
    const ResourceName parsed =
        type == kListeners ? ResourceName{.target = name} : ResourceName::Parse(name);
    const auto target = TargetFor(parsed.target, brought);
    if (target == targets_.end() || target->second.names >= kMaxWeightOfTarget) continue;
    const size_t weight = parsed.kind == ResourceName::Kind::kFault
                              ? kWeightOfFault
                              : std::max(name.size(), kLeastWeight);
    target->second.names += weight;
    of.names.emplace(name, WantedName{.target = target, .weight = weight, .brought = brought});
    const bool is_routed =
        parsed.kind == ResourceName::Kind::kBase || parsed.kind == ResourceName::Kind::kGroup;
    if (brought && type == kClusters && is_routed) target->second.route.Assume(name);
  }
  return dropped;
}

AdsSession::Targets::iterator AdsSession::TargetFor(const std::string& target, bool brought) {
  if (const auto known = targets_.find(target); known != targets_.end()) return known;
  WantedTarget wanted;
  Aim(target, wanted);
  if (const absl::Status refusal = CheckAccess(wanted) ? Subscribe(wanted) : absl::OkStatus();
      !refusal.ok()) {
    refused_names_.Add(
        Cat("refusing a name to the xDS client \"", client_id(), "\": ", refusal.message()));
    Refuse(wanted, refusal);
    wanted.is_held = brought && moves_ < kQuickMoves;
  }
  if (!wanted.subscribed && targets_.size() - subscriptions_ >= kMaxRefusedTargets)
    return targets_.end();
  return targets_.emplace(target, std::move(wanted)).first;
}

void AdsSession::Aim(const std::string& name, WantedTarget& target) {
  Catalog::Key key = catalog_.KeyFor(name, caller_);
  if (key == target.key) return;
  Unsubscribe(target);
  target.key = std::move(key);
  target.resources = nullptr;
  if (source_) target.meant = catalog_.TargetFor(target.key).value_or(Target());
}

bool AdsSession::CheckAccess(WantedTarget& target) {
  const auto& [service, filter] = target.meant;
  const absl::Status access =
      service.empty() ? absl::OkStatus() : source_->MayRead(filter.namespace_name, service);
  if (!access.ok() && !(target.is_barred && target.resources)) {
    Unsubscribe(target);
    Refuse(target, access);
    target.is_held = false;
  }
  target.is_barred =
      !access.ok() || (caller_.is_awaited && target.key.dialled.home == kAllNamespaces);
  return !target.is_barred;
}

void AdsSession::Refuse(WantedTarget& target, const absl::Status& cause) {
  target.resources = std::make_shared<Resources>(
      target.key.dialled.name, Resolution{.why_empty = cause}, catalog_.counts_calls());
  for (OfType& of : types_) of.may_be_due = true;
}

void AdsSession::Unsubscribe(WantedTarget& target) {
  if (!std::exchange(target.subscribed, false)) return;
  catalog_.Unsubscribe(target.key, client_);
  --subscriptions_;
}

absl::Status AdsSession::Subscribe(WantedTarget& target) {
  const size_t most = catalog_.options().max_names_per_stream;
  if (subscriptions_ >= most || target.key.dialled.name.size() > kMaxNameBytes) {
    return absl::ResourceExhaustedError(
        Cat("a stream is limited to ", most, " names of ", kMaxNameBytes, " bytes each"));
  }
  PODREG_RETURN_IF_ERROR(catalog_.Subscribe(target.key, client_));
  target.subscribed = true;
  target.is_held = false;
  ++subscriptions_;
  return absl::OkStatus();
}

bool AdsSession::Tick(bool stale) {
  const Deadline now = RealClock()->Now();
  if (now >= After(kSettlingTime, opened_)) awaits_clusters_ = false;
  LiftFloors();
  for (auto& [name, target] : targets_) {
    if (!target.subscribed && !target.is_barred && Subscribe(target).ok())
      catalog_.Renew(target.key, client_);
    // No replica has room, so it is told why.
    if (moves_ >= kQuickMoves && std::exchange(target.is_held, false)) send_all_again_at_ = now;
  }
  if (!stale && !is_ahead()) {
    // Otherwise the client would be slow to move at the next fault, however much later.
    moves_ = 0;
    for (const Type type : {kListeners, kClusters, kAssignments}) {
      if (types_.at(type).told_moves > 0U) SendAgain(type);
    }
  }
  if (now >= send_all_again_at_) {
    send_all_again_at_ = kNoDeadline;
    for (const Type type : {kListeners, kClusters, kAssignments}) SendAgain(type);
  }
  return std::ranges::any_of(types_, &OfType::may_be_due);
}

bool AdsSession::is_ahead() const {
  const auto is_held = [](const auto& target) { return target.second.is_held; };
  return std::ranges::any_of(types_, [](const OfType& of) { return of.floor.has_value(); }) ||
         (targets_.size() > subscriptions_ && std::ranges::any_of(targets_, is_held));
}

void AdsSession::LiftFloors() {
  for (OfType& of : types_) {
    if (!of.floor || !catalog_.registry().HasReached(of.floor->position, opened_)) continue;
    of.floor.reset();
    of.may_be_due = true;
    // What the catalog holds was built a moment ago.
    for (const auto& [name, target] : targets_) {
      if (target.subscribed) catalog_.Renew(target.key, client_);
    }
  }
}

void AdsSession::SendAgain(Type type) {
  types_.at(type).may_be_due = true;
  for (auto& [name, wanted] : types_.at(type).names) wanted.send_again = true;
}

Split AdsSession::SplitFor(const WantedTarget& target) const {
  const auto was_sent = [this](Type type, const std::string& name) {
    const auto& names = types_.at(type).names;
    const auto found = names.find(name);
    return found != names.end() && found->second.sent;
  };
  const auto has_nodes = [&](const std::string& cluster) {
    using enum ResourceName::Kind;
    const ResourceName name = ResourceName::Parse(cluster);
    // Every group's fallback has the base's assignment.
    if (name.kind == kBase) return was_sent(kClusters, cluster);
    return was_sent(kClusters, target.resources->ClustersOf(name).back()) &&
           was_sent(kAssignments, name.As(kNodes).ToString());
  };
  return target.route.Next(target.resources->split(),
                           ResourceName{.target = target.key.dialled.name}.ToString(), has_nodes);
}

Part AdsSession::Present(Type type, const std::string& name, const WantedTarget& target) const {
  if (!target.resources || target.is_held) return nullptr;
  if (type == kListeners) return target.resources->Listener(SplitFor(target), salt_);
  return type == kClusters ? target.resources->Cluster(name) : target.resources->Assignment(name);
}

// A listener's is that of the plan, whatever is particular to this stream.
uint32_t AdsSession::DigestOf(Type type, const WantedName& wanted, const Part& part) {
  const std::shared_ptr<const Resources>& resources = wanted.target->second.resources;
  if (type == kAssignments || !resources) return wanted.digest;
  const Part plain = type == kListeners ? resources->Listener(resources->split(), 0) : part;
  return StreamVersion::Digest({reinterpret_cast<const char*>(plain->begin()), plain->size()});
}

std::vector<grpc::Slice> AdsSession::TakeDue(Type type) {
  OfType& of = types_.at(type);
  // A response of listeners or clusters deletes those that the client holds and that it lacks. So
  // one that is held back holds back all, unless it is just what the client has.
  const bool whole = type != kAssignments;
  if ((type == kListeners && awaits_clusters_) || !std::exchange(of.may_be_due, false)) return {};
  std::vector<std::pair<WantedName*, Part>> parts;
  bool changed = false;
  for (auto& [name, wanted] : of.names) {
    if (!whole && wanted.brought && of.floor) continue;
    Part part = Present(type, name, wanted.target->second);
    if (!part) part = wanted.sent;
    if (!part && whole && wanted.brought) return {};
    if (!part) continue;
    if (whole && wanted.brought && of.floor) {
      const auto had = of.floor->digests.find(StreamVersion::Digest(name));
      if (had != of.floor->digests.end() && had->second != DigestOf(type, wanted, part)) return {};
    }
    const bool differs = wanted.send_again || !SameBytes(part, wanted.sent);
    changed = changed || differs;
    if (whole || differs) parts.emplace_back(&wanted, std::move(part));
  }
  std::vector<grpc::Slice> due;
  if (!changed) return due;
  for (auto& [wanted, part] : parts) {
    WantedTarget& target = wanted->target->second;
    if (type == kListeners && target.resources) target.route.OnSent(SplitFor(target));
    if (target.route.under_way()) types_[kListeners].may_be_due = true;
    due.push_back(*part);
    wanted->digest = DigestOf(type, *wanted, part);
    wanted->sent = std::move(part);
    wanted->send_again = false;
  }
  return due;
}

std::string AdsSession::VersionFor(Type type, bool stale) {
  OfType& of = types_.at(type);
  StreamVersion version{.moves = stale || is_ahead() ? std::min(moves_, 2 * kQuickMoves) + 1 : 0,
                        .position = of.floor ? of.floor->position : catalog_.registry().Position()};
  of.told_moves = version.moves;
  if (type == kAssignments) return version.ToString();
  for (const auto& [name, wanted] : of.names) {
    if (wanted.sent) version.digests[StreamVersion::Digest(name)] = wanted.digest;
  }
  return version.ToString();
}

std::vector<grpc::Slice> AdsSession::NextResponse(bool stale) {
  for (auto& [name, target] : targets_) {
    if (!target.subscribed) continue;
    auto present = catalog_.Present(target.key, client_);
    if (std::exchange(target.resources, present) == present) continue;
    for (OfType& of : types_) of.may_be_due = true;
  }
  for (const Type type : {kListeners, kClusters, kAssignments}) {
    const OfType& of = types_.at(type);
    std::vector<grpc::Slice> pieces = TakeDue(type);
    // An empty one takes nothing away. After a stream with no response, a client would wait ever
    // longer before it tries the next replica.
    const bool owes_sign = type == kAssignments && of.names_hash && !of.told_moves && is_ahead();
    if (pieces.empty() && !owes_sign) continue;
    xds::DiscoveryResponse own;
    own.set_type_url(kResourceTypes.at(type));
    own.set_version_info(VersionFor(type, stale));
    own.set_nonce(Cat(++responses_));
    pieces.emplace_back(own.SerializeAsString());
    return pieces;
  }
  return {};
}

void AdsSession::Close() {
  for (const Type type : {kListeners, kClusters, kAssignments}) Want(type, {}, false);
}

}  // namespace podreg::internal
