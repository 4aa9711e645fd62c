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

absl::Status AdsSession::OnRequest(const xds::DiscoveryRequest& request,
                                   Catalog::Retired& retired) {
  if (client_id_.empty()) client_id_ = ForLog(request.node().id());
  if (request.has_error_detail()) {
    // It is not sent again: the same resource would meet the same refusal.
    Log(LogLevel::kWarning,
        absl::StrCat("the xDS client \"", client_id_, "\" rejected ", ForLog(request.type_url()),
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
  if (request.type_url() == kAssignmentType) return WantAssignments(names, retired);
  if (request.type_url() == kListenerType || request.type_url() == kClusterType) {
    WholeSet& set = request.type_url() == kListenerType ? listeners_ : clusters_;
    set.owed = set.owed || !std::ranges::includes(set.names, names);
    set.names = names;
  }
  return absl::OkStatus();
}

absl::Status AdsSession::WantAssignments(const std::set<std::string>& names,
                                         Catalog::Retired& retired) {
  for (auto sent = sent_.begin(); sent != sent_.end();) {
    const bool dropped = !names.contains(sent->first);
    if (dropped) catalog_.Unsubscribe(sent->first, reader_, retired);
    sent = dropped ? sent_.erase(sent) : std::next(sent);
  }
  for (const std::string& name : names) {
    if (sent_.contains(name)) continue;
    if (absl::Status status = catalog_.Subscribe(name, reader_); !status.ok()) return status;
    sent_[name] = nullptr;
  }
  return absl::OkStatus();
}

std::optional<xds::DiscoveryResponse> AdsSession::NextResponse() {
  if (!catalog_.ready()) return std::nullopt;
  xds::DiscoveryResponse response;
  const auto add = [&](const char* type, std::string resource) {
    response.set_type_url(type);
    xds::Any& any = *response.add_resources();
    any.set_type_url(type);
    any.set_value(std::move(resource));
  };
  if (std::exchange(listeners_.owed, false)) {
    for (const std::string& name : listeners_.names) add(kListenerType, ListenerFor(name));
  }
  if (response.resources().empty() && std::exchange(clusters_.owed, false)) {
    for (const std::string& name : clusters_.names) add(kClusterType, ClusterFor(name));
  }
  if (response.resources().empty()) {
    for (auto& [name, sent] : sent_) {
      const std::shared_ptr<const std::string> present = catalog_.Assignment(name);
      if (present != std::exchange(sent, present)) add(kAssignmentType, *present);
    }
  }
  if (response.resources().empty()) return std::nullopt;
  response.set_version_info(absl::StrCat(++responses_));
  response.set_nonce(response.version_info());
  return response;
}

void AdsSession::Close(Catalog::Retired& retired) {
  WantAssignments({}, retired).IgnoreError();
  catalog_.Leave(reader_);
}

}  // namespace podreg::internal
