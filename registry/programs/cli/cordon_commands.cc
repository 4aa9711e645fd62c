// podreg cordon and uncordon: the annotations that take a pod's entries out of use.
#include <functional>

#include "absl/strings/ascii.h"
#include "client/base/status.h"
#include "registry/dialects/dialect.h"
#include "registry/format/cordon.h"
#include "registry/programs/cli/commands.h"
#include "registry/sources/api_server_pods.h"

namespace podreg::cli {
namespace {

using internal::Cat;
using internal::kEntryCordon;
using internal::KeyName;
using internal::kPodCordon;
using internal::MeansCordon;
using internal::PodPatch;
using internal::Quote;

// That of the whole pod, if `name` is empty.
absl::StatusOr<std::string> CordonKey(const std::string& name) {
  constexpr size_t kLongestKeyName = 63;
  if (name.empty()) return std::string(kPodCordon);
  const auto may_bound = [](char c) { return absl::ascii_isalnum(static_cast<unsigned char>(c)); };
  if (name.size() <= kLongestKeyName && may_bound(name.front()) && may_bound(name.back())) {
    return Cat(kEntryCordon, KeyName(name));
  }
  return internal::Invalid("the name ", Quote(name), " makes no valid key: it must have at most ",
                           kLongestKeyName, " bytes, and begin and end with an ASCII letter or ",
                           "digit; leave it out to mean the whole pod");
}

// Applies what `plan` makes of the pod, and gives the pod as it then is.
absl::StatusOr<ObjectPtr> ChangePod(const Arguments& arguments, std::string_view verb,
                                    const std::function<PodPatch(const Object&)>& plan) {
  constexpr int kAttempts = 5;
  if (arguments.backend == "services") {
    return absl::UnimplementedError(Cat("cannot ", verb,
                                        R"(: the "services" backend is read-only, )",
                                        "and reads no cordons; make the pod unready instead"));
  }
  PODREG_ASSIGN_OR_RETURN(RegistryOptions options, OptionsForWriting(arguments));
  PODREG_RETURN_IF_ERROR(internal::SetUpClient(options));
  const auto pods = internal::MakeApiServerPods(options);
  const CallOptions call{.deadline = After(options.timeout)};
  const auto attempt = [&]() -> absl::StatusOr<ObjectPtr> {
    PODREG_ASSIGN_OR_RETURN(ObjectPtr pod, pods->ReadOwnPod(call));
    const PodPatch patch = plan(*pod);
    if (patch.empty()) return pod;
    return pods->PatchOwnPod(*pod, patch, call);
  };
  for (int attempts = 1;; ++attempts) {
    absl::StatusOr<ObjectPtr> pod = attempt();
    if (pod.ok()) return pod;
    const bool raced = absl::IsFailedPrecondition(pod.status()) || absl::IsAborted(pod.status());
    if (!raced || attempts == kAttempts) {
      return internal::Annotate(pod.status(), Cat("cannot ", verb, " pod ", pods->OwnPodName()));
    }
  }
}

std::string Subject(const std::string& name, const Object& pod) {
  return Cat(name.empty() ? "" : Quote(name) + " on ", "pod ", pod.namespace_name(), "/",
             pod.name());
}

}  // namespace

absl::Status Cordon(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const std::string key, CordonKey(arguments.name));
  if (!internal::IsUtf8(arguments.reason)) return internal::Invalid("the reason is not UTF-8");
  const auto plan = [&](const Object& pod) {
    PodPatch patch;
    if (MeansCordon(arguments.reason)) {
      patch.annotations[key] = arguments.reason;
    } else if (!arguments.reason.empty()) {
      patch.annotations[key] = "the reason given is " + arguments.reason;
    } else if (!MeansCordon(pod.annotations().Find(key).value_or(""))) {
      patch.annotations[key] = "no reason was given";
    }
    return patch;
  };
  PODREG_ASSIGN_OR_RETURN(const ObjectPtr pod, ChangePod(arguments, "cordon", plan));
  Log(LogLevel::kInfo, "cordoned " + Subject(arguments.name, *pod));
  if (!arguments.name.empty() && !internal::HasEntry(*pod, arguments.name)) {
    Log(LogLevel::kWarning,
        Cat("the pod has no entry for ", Quote(arguments.name), " now; check the name"));
  }
  return absl::OkStatus();
}

absl::Status Uncordon(const Arguments& arguments) {
  PODREG_ASSIGN_OR_RETURN(const std::string key, CordonKey(arguments.name));
  bool lifted = false;
  const auto plan = [&](const Object& pod) {
    PodPatch patch;
    for (const auto& [present, reason] : pod.annotations()) {
      if (present == key || (arguments.name.empty() && present.starts_with(kEntryCordon))) {
        patch.annotations[std::string(present)] = std::nullopt;
      }
    }
    lifted = !patch.empty();
    return patch;
  };
  PODREG_ASSIGN_OR_RETURN(const ObjectPtr pod, ChangePod(arguments, "uncordon", plan));
  Log(LogLevel::kInfo,
      Cat(lifted ? "uncordoned " : "there was no cordon of ", Subject(arguments.name, *pod)));
  if (MeansCordon(pod->annotations().Find(kPodCordon).value_or(""))) {
    Log(LogLevel::kWarning, "the whole pod is still cordoned; uncordon without a name lifts that");
  }
  return absl::OkStatus();
}

}  // namespace podreg::cli
