#include "registry/policy/holders.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "client/base/strings.h"
#include "registry/policy/keys.h"

namespace podreg::internal {
namespace {

// By key. Of several spellings of one, the right one counts.
Metadata ValuesOf(const Holder& holder, std::vector<std::string>& problems) {
  Metadata values;
  for (const auto& [annotation, value] : holder.annotations) {
    const std::string key = PolicyKeyOf(annotation);
    const auto say = [&, &written = annotation](std::string_view rest) {
      problems.push_back(Cat("Service ", Quote(holder.own_name), " has the annotation ",
                             Quote(written), ", which ", rest));
    };
    const bool is_exact = annotation == AnnotationFor(key);
    if (key.empty()) {
      say("podreg does not know; it is ignored");
    } else if (key == kAbortedKey && values.contains(key)) {
      // An abort holds, however it is spelled.
      values[key] += "," + value;
    } else if (!is_exact && key != kAbortedKey &&
               (holder.annotations.contains(AnnotationFor(key)) || values.contains(key))) {
      say(Cat("is ignored, as it has another for ", AnnotationFor(key)));
    } else {
      values[key] = value;
      if (!is_exact) say("is read as " + AnnotationFor(key));
    }
  }
  return values;
}

std::string NamedService(const Holder& holder) {
  std::vector<std::string> ignored;
  return std::string(absl::StripAsciiWhitespace(ValuesOf(holder, ignored)[kServiceKey]));
}

}  // namespace

Holder ToHolder(const Object& service) {
  Holder holder{std::string(service.namespace_name()), std::string(service.name()),
                service.created()};
  for (const KeyValue& annotation : service.annotations()) {
    if (IsPolicyAnnotation(annotation.first)) holder.annotations.emplace(annotation);
  }
  return holder;
}

HolderPtr DecodeHolder(const ObjectPtr& service, const Holder* /*held*/) {
  Holder holder = ToHolder(*service);
  return holder.annotations.empty() ? nullptr : std::make_shared<const Holder>(std::move(holder));
}

std::string ServiceOf(const Holder& holder) {
  const std::string named = NamedService(holder);
  return named.empty() ? holder.own_name : named;
}

void SortHolders(std::vector<HolderPtr>& holders) {
  std::ranges::sort(holders, {}, [](const HolderPtr& one) {
    return std::tuple(NamedService(*one).empty(), one->created, one->name());
  });
}

bool IsSuperseded(const Holder& other, const Holder& first) {
  return &other != &first && NamedService(other).empty() && other.created <= first.created;
}

Policy PolicyIn(const std::vector<HolderPtr>& sorted) {
  if (sorted.empty() || sorted.front()->annotations.empty()) return {};
  const Holder& first = *sorted.front();
  std::vector<std::string> problems;
  Metadata values = ValuesOf(first, problems);
  values.erase(kServiceKey);
  for (const HolderPtr& other : std::span(sorted).subspan(1)) {
    if (other->annotations.empty()) continue;
    std::vector<std::string> ignored;
    const std::string aborted =
        IsSuperseded(*other, first) ? ValuesOf(*other, ignored)[kAbortedKey] : "";
    if (!aborted.empty()) values[kAbortedKey] += (values[kAbortedKey].empty() ? "" : ",") + aborted;
    problems.push_back(
        Cat("the policy on Service ", Quote(other->own_name), " is ignored",
            aborted.empty() ? "" : " but for its aborts", ", as Service ", Quote(first.own_name),
            NamedService(*other).empty() ? " names this service in podreg/service" : " is older"));
  }
  Policy policy = ReadPolicy(std::move(values));
  policy.holder = first.own_name;
  policy.problems.insert(policy.problems.begin(), problems.begin(), problems.end());
  return policy;
}

}  // namespace podreg::internal
