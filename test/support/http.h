// Plain requests that share no code with the client under test.
#pragma once

#include <string>
#include <vector>

namespace podreg::test {

struct HttpRequest {
  std::string url{};
  std::string method = "GET";
  std::string body{};
  std::vector<std::string> headers{};
  std::string ca_file{};
};

struct HttpReply {
  // 0 if there was no answer.
  long code = 0;
  std::string body{};
  std::string content_type{};
};

// Each thread keeps its connection open.
HttpReply Fetch(const HttpRequest& request);

}  // namespace podreg::test
