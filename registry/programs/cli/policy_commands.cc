// The commands that steer a release: from what is typed to Registry::ChangePolicy, or a rollout.
#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/base/status.h"
#include "client/scope.h"
#include "registry/policy/lists.h"
#include "registry/policy/pods_by_version.h"
#include "registry/policy/policy_json.h"
#include "registry/programs/cli/commands.h"
#include "registry/programs/cli/rolling_updates.h"
#include "registry/programs/cli/route_output.h"
#include "registry/programs/common/shell.h"
#include "registry/sources/api_server_pods.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::Invalid;
using internal::Quote;

// The service, and how to open a registry for its one namespace.
struct NamedService {
  std::string name;
  RegistryOptions options;
};

absl::StatusOr<NamedService> SubjectOf(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const Target target, ParseNameOrTarget(arguments.name));
  NamedService subject{target.service, arguments.registry};
  std::vector<std::string>& namespaces = subject.options.namespaces;
  if (subject.options.daemon.empty()) subject.options.daemon = internal::Env("PODREG_DAEMON");
  const std::string& named = target.filter.namespace_name;
  if (target.filter != Filter{.namespace_name = named})
    return Invalid("this is for a whole service: give NAME, or NAME(namespace=N)");
  if (!named.empty() && namespaces != std::vector{named}) namespaces.push_back(named);
  if (internal::AreSeveral(namespaces))
    return Invalid("this is for one namespace: name it at most once, and give no -A");
  return subject;
}

absl::StatusOr<std::string> TypedVersion(std::string_view argument) {
  const std::string typed = internal::AsTyped(argument);
  const absl::string_view text = absl::StripAsciiWhitespace(typed);
  if (text.empty())
    return Invalid("a version is empty; for pods that have none, give '(unversioned)'");
  if (text.find_first_of(",=") == absl::string_view::npos)
    return internal::VersionIn(internal::ToStd(text));
  return Invalid(Quote(internal::ToStd(text)),
                 " is not one version; in one, write ',' as %2C and '=' as %3D");
}

absl::Status CheckHasDaemon(const NamedService& subject) {
  if (!subject.options.daemon.empty()) return absl::OkStatus();
  return Invalid("it is podregd that counts the calls: give --daemon URL, or set PODREG_DAEMON");
}

absl::StatusOr<std::vector<double>> TypedSteps(const std::string& text) {
  std::vector<double> steps;
  for (const absl::string_view step : absl::StrSplit(text, ',', absl::SkipWhitespace())) {
    const internal::Reading<double> share = internal::ReadShare(internal::ToStd(step));
    if (!share.value) return Invalid("the step ", Quote(internal::ToStd(step)), " ", share.fault);
    steps.push_back(*share.value);
  }
  return steps;
}

absl::Status AddShare(const std::string& pair, SplitCalls& split) {
  const size_t equals = pair.rfind('=');
  if (equals == std::string::npos)
    return Invalid(Quote(pair), " is not VERSION=SHARE, such as 2=10");
  PODREG_ASSIGN_OR_RETURN(const std::string version, TypedVersion(pair.substr(0, equals)));
  const std::string text = pair.substr(equals + 1);
  const internal::Reading<double> share = internal::ReadShare(text);
  if (!share.value)
    return Invalid("the share ", Quote(text), " of version ", Quote(version), " ", share.fault);
  if (split.shares.emplace(version, *share.value).second) return absl::OkStatus();
  return Invalid("version ", Quote(version), " appears twice");
}

void WarnIfNoPodHas(const std::string& version, const Snapshot& snapshot) {
  const internal::PodsByVersion pods(snapshot);
  if (pods.versions().contains(version) || pods.versions().empty()) return;
  const auto spell = [](std::string* out, const std::string& one) {
    *out += internal::SpellVersion(one);
  };
  Log(LogLevel::kWarning,
      Cat("no pod has the version ", Quote(version), " now; they have ",
          internal::Printable(absl::StrJoin(pods.versions(), ", ", spell), 200)));
}

// With the flags that reach the same cluster and namespace.
std::string KubectlFor(const RegistryOptions& options) {
  const ClientOptions& connection = options.connection;
  std::string command = "kubectl";
  for (const auto& [flag, value] : {std::pair("--kubeconfig", connection.kubeconfig),
                                    {"--context", connection.context},
                                    {"--server", connection.server}}) {
    if (!value.empty())
      command += Cat(" ", flag, " '", absl::StrReplaceAll(value, {{"'", R"('\'')"}}), "'");
  }
  return Cat(command, " -n ", options.namespaces.front());
}

void AdviseOnAbort(const std::string& version, const Snapshot& snapshot,
                   const RegistryOptions& options) {
  WarnIfNoPodHas(version, snapshot);
  for (const std::string& workload : WorkloadsRollingTo(version, snapshot, *options.client)) {
    Log(LogLevel::kWarning,
        Cat("Kubernetes will go on replacing the other pods of ", workload, " with version ",
            Quote(version), ", which takes the calls once none is left; to undo that, run: ",
            KubectlFor(options), " rollout undo ", workload));
  }
}

absl::Status Apply(const PolicyChange& change, const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(NamedService subject, SubjectOf(arguments));
  PODREG_RETURN_IF_ERROR(internal::SetUpClient(subject.options));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, subject.options));
  PODREG_ASSIGN_OR_RETURN(
      const PolicyOutcome outcome,
      registry->ChangePolicy(subject.name, change,
                             {.dry_run = arguments.dry_run, .force = arguments.force}));
  const char* verb = arguments.dry_run ? "dry run: this would change" : "changed";
  Log(LogLevel::kInfo,
      Cat(outcome.changed ? verb : "there is nothing to change in", " the policy of ",
          Quote(subject.name), " in namespace ", subject.options.namespaces.front()));
  const program::Route route = program::MakeRoute(outcome.snapshot, {subject.name}, "");
  WarnOf(route.plan.service_policy.holder.empty() ? outcome.policy.problems : route.plan.problems);
  if (route.plan.groups.empty() && !route.parts.empty())
    WarnOf({std::string(route.plan.why_empty.message())});
  PODREG_RETURN_IF_ERROR(program::Print(FormatRoute(route, outcome.policy, arguments.json())));
  if (const auto* abort = std::get_if<AbortVersion>(&change))
    AdviseOnAbort(abort->version, outcome.snapshot, subject.options);
  if (const auto* split = std::get_if<SplitCalls>(&change)) {
    for (const auto& [version, share] : split->shares) WarnIfNoPodHas(version, outcome.snapshot);
  }
  return absl::OkStatus();
}

absl::Status ShowPolicy(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const NamedService subject, SubjectOf(arguments));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, subject.options));
  PODREG_ASSIGN_OR_RETURN(const Policy policy, registry->GetPolicy(subject.name));
  WarnOf(policy.problems);
  if (!arguments.json()) return program::Print(FormatPolicy(policy));
  internal::JsonWriter out;
  return program::Print(internal::WritePolicy(policy, out.BeginObject()).EndObject().str() + "\n");
}

}  // namespace

absl::Status Split(const Arguments& arguments) {
  SplitCalls split{.clear = arguments.clear};
  for (const std::string& word : arguments.pairs) {
    const std::vector<std::string> pairs = absl::StrSplit(word, ',', absl::SkipWhitespace());
    if (pairs.empty()) return Invalid("an argument is empty; give VERSION=SHARE, such as 2=10");
    for (const std::string& pair : pairs) PODREG_RETURN_IF_ERROR(AddShare(pair, split));
  }
  return Apply(split, arguments);
}

absl::Status Abort(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(std::string version, TypedVersion(arguments.version));
  return Apply(AbortVersion{std::move(version)}, arguments);
}

absl::Status Promote(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(std::string version, TypedVersion(arguments.version));
  return Apply(PromoteVersion{std::move(version)}, arguments);
}

absl::Status Top(const Arguments& arguments) {
  const std::stop_token stop = program::StopOnSignal();
  PODREG_ASSIGN_OR_RETURN(const NamedService subject, SubjectOf(arguments));
  PODREG_RETURN_IF_ERROR(CheckHasDaemon(subject));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, subject.options));
  rollout::TopOptions options = arguments.top;
  options.json = arguments.json();
  return rollout::Top(*registry, subject.options, subject.name, options, stop);
}

absl::Status RollOut(const Arguments& arguments) {
  const std::stop_token stop = program::StopOnSignal();
  PODREG_ASSIGN_OR_RETURN(const std::string version, TypedVersion(arguments.version));
  PODREG_ASSIGN_OR_RETURN(NamedService subject, SubjectOf(arguments));
  PODREG_RETURN_IF_ERROR(CheckHasDaemon(subject));
  rollout::RolloutOptions options = arguments.rollout;
  PODREG_ASSIGN_OR_RETURN(options.steps, TypedSteps(arguments.steps));
  options.json = arguments.json();
  options.on_abort = [&](const PolicyOutcome& outcome) {
    AdviseOnAbort(version, outcome.snapshot, subject.options);
  };
  PODREG_RETURN_IF_ERROR(internal::SetUpClient(subject.options));
  PODREG_ASSIGN_OR_RETURN(const auto registry, OpenRegistry(arguments.backend, subject.options));
  return rollout::RollOut(*registry, subject.options, subject.name, version, options, stop);
}

absl::Status ShowOrSetPolicy(const Arguments& arguments) {
  if (arguments.pairs.empty()) return ShowPolicy(arguments);
  SetPolicyKeys keys;
  for (const std::string& pair : arguments.pairs) {
    const size_t equals = pair.find('=');
    const bool removes = equals == std::string::npos;
    if (removes && !pair.ends_with('-'))
      return Invalid(Quote(pair), " is not KEY=VALUE, or KEY- to remove one");
    const std::string key = pair.substr(0, removes ? pair.size() - 1 : equals);
    if (!keys.values.emplace(key, removes ? std::nullopt : std::optional(pair.substr(equals + 1)))
             .second)
      return Invalid("the key ", Quote(key), " appears twice");
  }
  return Apply(keys, arguments);
}

}  // namespace podreg::cli
