#include "registry/plugins/grpc/ads_session.h"

#include <algorithm>

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "registry/plugins/grpc/resources.h"

namespace podreg::internal {
namespace {

constexpr size_t kMaxNameBytes = 512;

std::string ForLog(const std::string& text) { return absl::CHexEscape(text.substr(0, 500)); }

}  // namespace

absl::Status AdsSession::OnRequest(const xds::DiscoveryRequest& request) {
  if (!client_id_) {
    client_id_ = ForLog(request.node().id());
    caller_.zone = request.node().locality().zone();
    const auto& stated = request.node().metadata().fields();
    if (const auto found = stated.find("namespace"); found != stated.end())
      caller_.namespace_name = found->second.string_value();
  }
  if (std::max(caller_.zone.size(), caller_.namespace_name.size()) > kMaxNameBytes) {
    return absl::ResourceExhaustedError(
        absl::StrCat("a namespace or a zone is limited to ", kMaxNameBytes, " bytes"));
  }
  if (request.has_error_detail()) {
    // It is not sent again: the same resource would meet the same refusal.
    Log(LogLevel::kWarning,
        absl::StrCat("the xDS client \"", *client_id_, "\" rejected ", ForLog(request.type_url()),
                     ": ", ForLog(request.error_detail().message())));
  }
  // A request with an old nonce counts too. Ignoring it could hide that the client dropped a name
  // before it asked for it again, and that it needs the resource anew.
  const std::set<std::string> names(request.resource_names().begin(),
                                    request.resource_names().end());
  if (names.size() > max_names_ || std::ranges::any_of(names, [](const std::string& name) {
        return name.size() > kMaxNameBytes;
      })) {
    return absl::ResourceExhaustedError(absl::StrCat("a stream is limited to ", max_names_,
                                                     " names of ", kMaxNameBytes, " bytes each"));
  }
  for (size_t type = 0; type < sent_.size(); ++type) {
    if (request.type_url() == kResourceTypes.at(type)) return Want(sent_.at(type), names);
  }
  return absl::OkStatus();
}

absl::Status AdsSession::Want(Sent& sent, const std::set<std::string>& names) {
  for (auto next = sent.begin(); next != sent.end();) {
    const auto one = next++;
    if (names.contains(one->first)) continue;
    const std::string name = std::move(sent.extract(one).key());
    if (std::ranges::none_of(sent_, [&](const Sent& other) { return other.contains(name); })) {
      catalog_.Unsubscribe(catalog_.KeyFor(name, caller_), client_);
    }
  }
  for (const std::string& name : names) {
    if (sent.contains(name)) continue;
    if (absl::Status status = catalog_.Subscribe(catalog_.KeyFor(name, caller_), client_);
        !status.ok())
      return status;
    sent[name] = nullptr;
  }
  return absl::OkStatus();
}

std::vector<grpc::Slice> AdsSession::TakeDue(size_t type) {
  const std::string_view url = kResourceTypes.at(type);
  // A response of listeners or clusters deletes those that the client holds and that it lacks.
  const bool whole = url != kAssignmentType;
  Sent& sent = sent_.at(type);
  // A client that reconnects holds some that this stream has never sent, so the first waits for
  // all.
  const bool first = std::ranges::all_of(sent, [](const auto& one) { return !one.second; });
  bool changed = false;
  for (const auto& [name, last] : sent) {
    const auto present = catalog_.Present(catalog_.KeyFor(name, caller_), type);
    if (whole && first && !present) return {};
    changed = changed || present != last;
  }
  if (!changed) return {};
  std::vector<grpc::Slice> due;
  for (auto& [name, last] : sent) {
    const auto present = catalog_.Present(catalog_.KeyFor(name, caller_), type);
    if (!present || (present == std::exchange(last, present) && !whole)) continue;
    due.push_back(*present);
  }
  return due;
}

std::vector<grpc::Slice> AdsSession::NextResponse() {
  for (size_t type = 0; type < sent_.size(); ++type) {
    std::vector<grpc::Slice> pieces = TakeDue(type);
    if (pieces.empty()) continue;
    xds::DiscoveryResponse own;
    own.set_type_url(kResourceTypes.at(type));
    own.set_version_info(absl::StrCat(++responses_));
    own.set_nonce(own.version_info());
    pieces.emplace_back(own.SerializeAsString());
    return pieces;
  }
  return {};
}

void AdsSession::Close() {
  for (Sent& sent : sent_) Want(sent, {}).IgnoreError();
}

}  // namespace podreg::internal
