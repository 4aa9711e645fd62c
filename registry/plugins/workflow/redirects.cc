#include "registry/plugins/workflow/redirects.h"

#include <workflow/HttpUtil.h>
#include <workflow/WFGlobal.h>

#include <cstring>

#include "absl/strings/match.h"

namespace podreg::internal {
namespace {

std::string Text(const char* part) { return part != nullptr ? part : ""; }

// Workflow has a setter for this hook and no getter, but the user's own must go on running.
struct PrepareHook : WFHttpTask {
  static auto& Of(WFHttpTask& task) { return task.*&PrepareHook::prepare; }
};

}  // namespace

bool SetPart(char*& part, std::string_view text) {
  char* copy = strndup(text.data(), text.size());
  if (copy != nullptr) free(std::exchange(part, copy));
  return copy != nullptr;
}

Redirects::Redirects(const WFNSParams& params)
    : uri_(params.uri),
      tracing_(*params.tracing),
      scheme_(Text(uri_.scheme)),
      service_{Text(uri_.host), Text(uri_.port)} {}

SubTask* Redirects::NewAttachment(std::shared_ptr<Redirects> self) {
  struct Attachment final : WFGenericTask {
    SubTask* done() override {
      const std::shared_ptr<Redirects> kept = std::move(redirects);
      // This deletes the attachment.
      SubTask* const next = WFGenericTask::done();
      Attach(kept, next);
      return next;
    }

    std::shared_ptr<Redirects> redirects;
  };
  auto* const attachment = new Attachment;
  attachment->redirects = std::move(self);
  return attachment;
}

void Redirects::Attach(const std::shared_ptr<Redirects>& self, SubTask* task) {
  auto* const http = dynamic_cast<WFHttpTask*>(task);
  if (http == nullptr) return;
  self->task_ = http;
  protocol::HttpHeaderCursor(http->get_req()).find("Host", self->host_header_);
  auto& prepare = PrepareHook::Of(*http);
  prepare = [self, users = std::move(prepare)](WFHttpTask* sending) {
    if (self->redirected_) {
      if (self->IsAt(self->node_)) sending->get_req()->set_header_pair("Host", self->host_header_);
      if (self->tracing_.deleter == nullptr) {
        self->tracing_.data = self.get();
        self->tracing_.deleter = [](void* data) { static_cast<Redirects*>(data)->StayOnNode(); };
      }
    }
    if (users) users(sending);
  };
}

void Redirects::NoteNode() { node_ = {Text(uri_.host), Text(uri_.port)}; }

void Redirects::StayOnNode() {
  redirected_ = true;
  // A server may add the port that it listens on.
  if (node_.host.empty() || (!IsAt(service_) && !IsAt({service_.host, node_.port}))) return;
  SetPart(uri_.host, node_.host);
  SetPart(uri_.port, node_.port);
}

bool Redirects::HasServerError() const {
  return task_ != nullptr && Text(task_->get_resp()->get_status_code()).starts_with('5');
}

bool Redirects::IsAt(const Authority& authority) const {
  const std::string port =
      Text(uri_.port != nullptr ? uri_.port : WFGlobal::get_default_port(scheme_));
  const auto bare = [](std::string host) {
    std::erase_if(host, [](char c) { return c == '[' || c == ']'; });
    return host;
  };
  return absl::EqualsIgnoreCase(Text(uri_.scheme), scheme_) && port == authority.port &&
         absl::EqualsIgnoreCase(bare(Text(uri_.host)), bare(authority.host));
}

}  // namespace podreg::internal
