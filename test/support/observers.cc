#include "test/support/observers.h"

#include <sstream>
#include <stdexcept>

#include "client/base/strings.h"

namespace podreg::test {

using internal::Cat;

std::string Describe(const Result& result) {
  std::ostringstream line;
  line << result;
  return line.str();
}

std::string NextLine(const Watcher& watcher) {
  const absl::StatusOr<Result> result = watcher.Next(After(std::chrono::minutes(1)));
  return result.ok() ? Describe(*result) : result.status().ToString();
}

Lines NodeLines(const std::vector<Service>& services) {
  Lines lines;
  for (const Service& service : services) {
    for (const Node& node : service.nodes) {
      lines.push_back(Cat(service.name, "@", service.version, " ", node.id, "=", node.address));
    }
  }
  std::ranges::sort(lines);
  return lines;
}

Lines Resolve(Registry& registry, const std::string& name) {
  const absl::StatusOr<Snapshot> snapshot = registry.GetService(name);
  if (snapshot.ok()) return NodeLines(snapshot->versions());
  return absl::IsNotFound(snapshot.status()) ? Lines() : Lines{snapshot.status().ToString()};
}

void Fold::Apply(const Result& result) {
  const auto require = [&](bool holds, const char* broken) {
    if (!holds) throw std::runtime_error(Cat(broken, ": ", Describe(result)));
  };
  require(!result.service.nodes.empty(), "a result without nodes");
  for (const Node& node : result.service.nodes) {
    Service one = result.service;
    one.nodes = {node};
    const auto key = std::array{one.name, one.version, node.id, node.namespace_name};
    const auto known = nodes_.find(key);
    require((known == nodes_.end()) == (result.action == Action::kCreate),
            "a create of a known node, or a change to an unknown one");
    if (result.action == Action::kDelete) {
      require(known->second == one, "a delete of something other than was announced");
      nodes_.erase(known);
    } else {
      require(known == nodes_.end() || known->second != one, "an update that changes nothing");
      nodes_[key] = std::move(one);
    }
  }
}

size_t Fold::Drain(const Watcher& watcher, size_t limit) {
  size_t count = 0;
  for (; count < limit; ++count) {
    const absl::StatusOr<Result> result = watcher.Next(Deadline());
    if (!result.ok()) break;
    Apply(*result);
  }
  return count;
}

std::vector<Service> Fold::nodes() const {
  std::vector<Service> all;
  all.reserve(nodes_.size());
  for (const auto& [key, service] : nodes_) all.push_back(service);
  return all;
}

}  // namespace podreg::test
