#include "registry/remote/daemon_client.h"

#include <algorithm>

#include "absl/strings/str_join.h"
#include "client/base/status.h"
#include "client/decode/server_error.h"

namespace podreg::internal {
namespace {

constexpr size_t kMaxAnswerBytes = size_t{256} << 20U;
constexpr Duration kShortestTimeout = std::chrono::seconds(3);

// podregd's own errors are {"error": ...}. Any other body is a proxy's.
absl::Status ReadFailure(int code, std::string_view body, int64_t retry_after_seconds) {
  JsonParser parser;
  const absl::StatusOr<const Json*> json = parser.Parse(body);
  const std::string_view message = json.ok() ? Text(Member(**json, "error")) : "";
  return AsServerFault(HttpError(code, message.empty() ? body : message, retry_after_seconds));
}

}  // namespace

absl::StatusOr<DaemonClient> DaemonClient::Make(const std::string& url, StreamScope scope,
                                                ClientOptions options) {
  if (std::min(options.dead_path_timeout, options.frozen_server_timeout) < kShortestTimeout ||
      std::min(options.min_retry_delay, options.max_retry_delay) <= Duration(0) || !options.clock) {
    return Invalid(
        "dead_path_timeout and frozen_server_timeout must be at least 3 s, the retry delays "
        "positive, and the clock set");
  }
  DaemonClient client;
  client.config_.server = url;
  absl::StatusOr<Destination> destination = ChooseDestination(client.config_);
  PODREG_RETURN_IF_ERROR(
      Annotate(destination.status(), "the daemon option (--daemon, PODREG_DAEMON)"));
  client.destination_ = *std::move(destination);
  client.scope_ = std::move(scope);
  client.options_ = std::move(options);
  return client;
}

Duration DaemonClient::silence_limit() const {
  return std::min<Duration>(options_.frozen_server_timeout, std::chrono::hours(24));
}

absl::Status DaemonClient::Blame(const absl::Status& error) const {
  return Annotate(error, "cannot read from podregd at " + destination_.display);
}

absl::Status DaemonClient::Send(Request request,
                                const std::function<absl::Status(std::string_view)>& on_bytes,
                                const CallOptions& call) const {
  const auto check_type = [&type = request.accept](std::string_view given) {
    if (given.starts_with(type)) return absl::OkStatus();
    return absl::UnavailableError(
        Cat("the answer is ", Quote(given), " and not ", type, ", so it is probably a proxy's"));
  };
  request.silence_limit = silence_limit();
  return Transport(config_, destination_, options_, ReadFailure)
      .Send(request, {.on_headers = check_type, .on_body = on_bytes}, call);
}

absl::StatusOr<std::string> DaemonClient::Read(const std::string& path, const CallOptions& call,
                                               std::string_view body) const {
  std::string answer;
  const auto keep = [&](std::string_view bytes) {
    answer += bytes;
    if (answer.size() <= kMaxAnswerBytes) return absl::OkStatus();
    return absl::ResourceExhaustedError(
        Cat("its answer is past the limit of ", kMaxAnswerBytes >> 20U, " MiB"));
  };
  PODREG_RETURN_IF_ERROR(Send({.path = path, .body = body, .creates = true}, keep, call));
  return answer;
}

absl::Status DaemonClient::Stream(const KeyNames& keys, std::string_view position,
                                  const std::function<absl::Status(std::string_view)>& on_bytes,
                                  const std::stop_token& stop) const {
  const auto heartbeat =
      std::min(std::chrono::floor<std::chrono::seconds>(silence_limit() / 3), kLongestHeartbeat);
  const absl::Status status =
      Send({.path = Cat("/v1/watch?", ScopeQuery(scope_), "&heartbeat=", heartbeat.count(),
                        "&position=", UrlEscape(position),
                        "&keys=", keys.contains(kEveryKey) ? "" : absl::StrJoin(keys, ",")),
            .accept = "text/event-stream"},
           on_bytes, {.stop = stop});
  return status.ok() ? absl::UnavailableError("it ended the stream") : status;
}

absl::Status DaemonClient::ChangeKeys(const KeyRequest& request,
                                      const std::stop_token& stop) const {
  return Read(Cat("/v1/follow?stream=", UrlEscape(request.stream), "&serial=", request.serial,
                  "&add=", absl::StrJoin(request.add, ","),
                  "&drop=", absl::StrJoin(request.drop, ",")),
              {.deadline = After(silence_limit()), .stop = stop})
      .status();
}

absl::StatusOr<Duration> DaemonClient::Report(const CallReport& report,
                                              const CallOptions& call) const {
  PODREG_ASSIGN_OR_RETURN(const std::string answer, Read("/v1/calls", call, EncodeReport(report)));
  JsonParser parser;
  const absl::StatusOr<const Json*> json = parser.Parse(answer);
  return std::min(Duration(json.ok() ? Int32(Member(**json, "interval_ms")) : 0),
                  kLongestReportInterval);
}

absl::StatusOr<std::vector<Explanation>> DaemonClient::Explain(std::string_view name,
                                                               Deadline deadline) const {
  if (options_.request_timeout > Duration(0)) {
    deadline = std::min(deadline, After(options_.request_timeout));
  }
  absl::StatusOr<std::string> body =
      Read(Cat("/v1/explain?", ScopeQuery(scope_), "&service=", UrlEscape(name)),
           {.deadline = deadline});
  PODREG_RETURN_IF_ERROR(Blame(body.status()));
  JsonParser parser;
  const absl::StatusOr<const Json*> json = parser.ParseInPlace(*body);
  if (!json.ok() || !(*json)->IsArray()) {
    return Blame(absl::DataLossError("its answer is not a JSON array"));
  }
  std::vector<Explanation> explanations;
  for (const Json& item : Items(**json)) {
    const auto field = [&](std::string_view key) { return std::string(Text(Member(item, key))); };
    explanations.push_back({.service = field("service"),
                            .namespace_name = field("namespace"),
                            .pod = field("pod"),
                            .dialect = field("dialect"),
                            .live = Member(item, "live").IsTrue(),
                            .reason = field("reason")});
    for (const Json& address : Items(Member(item, "addresses")))
      explanations.back().addresses.emplace_back(Text(address));
  }
  return explanations;
}

}  // namespace podreg::internal
