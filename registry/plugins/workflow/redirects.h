// Workflow never shows a redirect to a policy. It joins a relative one to the task's URI, which has
// the node's address, and takes the Host header from that; an absolute one goes to DNS.
#pragma once

#include <workflow/URIParser.h>
#include <workflow/WFNameService.h>
#include <workflow/WFTaskFactory.h>

#include <memory>
#include <string>
#include <string_view>

namespace podreg::internal {

// A ParsedURI owns its parts through malloc. False if there is no memory.
bool SetPart(char*& part, std::string_view text);

// Keeps one HTTP task's redirects within its service on its node, and under the service's name.
class Redirects {
 public:
  // Call it before the URI gets a node's address.
  explicit Redirects(const WFNSParams& params);

  // To run once, just before the task in its series: a policy is never given the task itself.
  static SubTask* NewAttachment(std::shared_ptr<Redirects> self);

  // Call it whenever the URI has got a node's address.
  void NoteNode();
  // Call it as Workflow forgets the last attempt. By then the URI is that of any redirect.
  void StayOnNode();

  // Whether the task is an HTTP client whose last answer is a 5xx.
  bool HasServerError() const;

 private:
  struct Authority {
    std::string host;
    std::string port;
  };

  // It does nothing unless the task is an HTTP client.
  static void Attach(const std::shared_ptr<Redirects>& self, SubTask* task);
  bool IsAt(const Authority& authority) const;

  ParsedURI& uri_;
  WFNSTracing& tracing_;
  // The owner of those two, once it is known.
  WFHttpTask* task_ = nullptr;
  const std::string scheme_;
  const Authority service_;
  Authority node_;
  std::string host_header_;
  bool redirected_ = false;
};

}  // namespace podreg::internal
