#include "registry/services/service_slices.h"

#include <algorithm>
#include <set>

#include "client/base/host_port.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

bool HasNumber(const SlicePort& port) { return port.port.number != 0; }

bool ListsSeveralPorts(const DecodedSlice& slice) {
  std::set<int> numbers;
  for (const SlicePort& one : slice.ports) {
    if (HasNumber(one) && one.port.protocol == "TCP") numbers.insert(one.port.number);
  }
  return numbers.size() > 1;
}

PackedNode NodeFor(const DecodedSlice& slice, const SliceEndpoint& endpoint,
                   const SlicePort& offered) {
  const ServicePort& port = offered.port;
  const std::string_view transport = port.protocol == "TCP" ? std::string_view() : port.protocol;
  PackedNode node;
  node.id = node.address = JoinHostPort(endpoint.host, Cat(port.number));
  // Several ports can lead to one number.
  for (const std::string_view part : {std::string_view(port.name), transport}) {
    if (!part.empty()) node.id += Cat("/", part);
  }
  for (const auto& [key, value] :
       {KeyValue("family", slice.address_type), KeyValue("port", port.name),
        KeyValue("protocol", offered.app_protocol), KeyValue("transport", transport),
        KeyValue("zone", endpoint.zone)}) {
    if (!value.empty()) node.metadata.Append(key, value);
  }
  return node;
}

bool SameEntry(const EntryPtr& a, const EntryPtr& b) {
  const auto alike = [&](const EntryNode& ours, const EntryNode& theirs) {
    return LookAlike(Claim{a, &ours}, Claim{b, &theirs});
  };
  const auto state = [](const Entry& entry) {
    return std::tuple(entry.pod(), entry.ready, entry.facts,
                      entry.faults ? entry.faults->stopped : "");
  };
  return state(*a) == state(*b) && std::ranges::equal(a->nodes, b->nodes, alike);
}

// Empty if it is live, or would be for a reader that takes endpoints which are not ready.
std::string WhyStopped(const DecodedSlice& slice, const SliceEndpoint& endpoint) {
  const char* fault = "is terminating";
  if (endpoint.ready || !endpoint.terminating) {
    if (std::ranges::any_of(slice.ports, HasNumber)) return "";
    fault = "has no port: give the Service one, with a targetPort that the pod has";
  }
  return Cat("the endpoint ", endpoint.host, " ", fault);
}

std::shared_ptr<Entry> MakeEntry(const DecodedSlice& slice, const SliceEndpoint& endpoint,
                                 std::vector<PackedNode> nodes, std::string stopped,
                                 EntryFactory& factory) {
  PackedRecord record;
  record.name = slice.service;
  record.nodes = std::move(nodes);
  std::ranges::sort(record.nodes, {}, &PackedNode::id);
  auto entry =
      factory.Make(record, {.namespace_name = slice.namespace_name(), .pod = endpoint.pod});
  entry->ready = endpoint.ready;
  entry->facts.unless_live =
      endpoint.terminating && endpoint.serving ? Standing::kDraining : Standing::kGone;
  if (!stopped.empty()) {
    entry->faults = std::make_unique<const EntryFaults>(EntryFaults{.stopped = std::move(stopped)});
  }
  return entry;
}

}  // namespace

bool ServiceSlices::Replace(const SlicePtr& before, const SlicePtr& after) {
  if (before) Unlist(before);
  if (after) List(after);
  // The slice of a Service that has lost its last endpoint loses its ports too.
  if (!before || !after || before->ports == after->ports || after->endpoints.empty()) return false;
  rewritten_ = after;
  for (const SliceEndpoint& endpoint : before->endpoints) {
    if (hosts_[endpoint.host].listings.empty())
      strays_[endpoint.host].push_back({before, &endpoint});
  }
  return true;
}

void ServiceSlices::List(const SlicePtr& slice) {
  slices_.emplace(slice->name(), slice);
  for (const SliceEndpoint& endpoint : slice->endpoints) {
    Listings& listings = hosts_[endpoint.host].listings;
    const auto later = [&](const Listing& other) { return other.slice->name() > slice->name(); };
    listings.insert(std::ranges::find_if(listings, later), {slice, &endpoint});
    strays_.erase(endpoint.host);
    CountFamily(*slice, endpoint, 1);
    touched_.push_back(endpoint.host);
  }
}

void ServiceSlices::Unlist(const SlicePtr& slice) {
  slices_.erase(std::string(slice->name()));
  for (const SliceEndpoint& endpoint : slice->endpoints) {
    Listings& listings = hosts_[endpoint.host].listings;
    listings.erase(std::ranges::remove(listings, slice, &Listing::slice).begin(), listings.end());
    CountFamily(*slice, endpoint, -1);
    touched_.push_back(endpoint.host);
  }
}

void ServiceSlices::CountFamily(const DecodedSlice& slice, const SliceEndpoint& endpoint,
                                int change) {
  if (endpoint.pod.empty()) return;
  auto& [ipv4_listings, ipv6_hosts] = pods_[endpoint.pod];
  if (slice.address_type == "IPv4") {
    ipv4_listings += change;
    touched_.insert(touched_.end(), ipv6_hosts.begin(), ipv6_hosts.end());
  } else if (slice.address_type == "IPv6") {
    change > 0 ? ipv6_hosts.insert(ipv6_hosts.end(), endpoint.host)
               : ipv6_hosts.erase(std::ranges::find(ipv6_hosts, endpoint.host));
  }
  if (ipv4_listings == 0 && ipv6_hosts.empty()) pods_.erase(endpoint.pod);
}

bool ServiceSlices::IsSecondFamily(const Listing& listing) const {
  if (listing.slice->address_type != "IPv6") return false;
  const auto pod = pods_.find(listing.endpoint->pod);
  return pod != pods_.end() && pod->second.ipv4_listings > 0;
}

bool ServiceSlices::RepackIsOver() const {
  return std::ranges::all_of(slices_, [&](const auto& named) {
    const DecodedSlice& slice = *named.second;
    return slice.address_type != rewritten_->address_type || slice.ports == rewritten_->ports;
  });
}

void ServiceSlices::DropStrays() {
  for (const auto& [name, listings] : strays_) touched_.push_back(name);
  strays_.clear();
}

void ServiceSlices::TakeChanges(EntryFactory& factory, uint32_t ready_since, EntryChanges& out) {
  if (has_strays() && RepackIsOver()) DropStrays();
  if (!has_strays()) rewritten_ = nullptr;
  const bool several_ports = std::ranges::any_of(
      slices_, [](const auto& named) { return ListsSeveralPorts(*named.second); });
  if (std::exchange(several_ports_, several_ports) != several_ports) {
    for (const auto& [name, host] : hosts_) touched_.push_back(name);
  }
  std::vector<std::string> touched = std::exchange(touched_, {});
  std::ranges::sort(touched);
  touched.erase(std::ranges::unique(touched).begin(), touched.end());
  for (const std::string& name : touched) {
    Host& host = hosts_[name];
    const Listings& listings = ListingsOf(name, host);
    const bool was_ready = !host.entries.empty() && host.entries.front()->ready;
    Entries entries = MakeEntries(
        listings, was_ready ? host.entries.front()->facts.ready_since : ready_since, factory);
    if (!std::ranges::equal(host.entries, entries, SameEntry)) {
      for (EntryPtr& old : host.entries) out.push_back({std::move(old), false});
      for (const EntryPtr& entry : entries) out.push_back({entry, true});
      host.entries = std::move(entries);
    }
    if (listings.empty()) hosts_.erase(name);
  }
  const bool has_no_endpoint = hosts_.empty() && !slices_.empty();
  if (no_endpoint_ && !has_no_endpoint) out.push_back({std::exchange(no_endpoint_, {}), false});
  if (no_endpoint_ || !has_no_endpoint) return;
  no_endpoint_ =
      MakeEntry(*slices_.begin()->second, {}, {},
                "the Service has no endpoint: no pod that it selects has an IP", factory);
  out.push_back({no_endpoint_, true});
}

const ServiceSlices::Listings& ServiceSlices::ListingsOf(const std::string& name,
                                                         const Host& host) const {
  const auto stray = strays_.find(name);
  return stray == strays_.end() ? host.listings : stray->second;
}

ServiceSlices::Entries ServiceSlices::MakeEntries(Listings listings, uint32_t ready_since,
                                                  EntryFactory& factory) const {
  if (listings.size() > 1) {
    std::ranges::stable_sort(listings, {}, [](const Listing& one) {
      return std::pair(!one.endpoint->ready, one.endpoint->terminating && !one.endpoint->ready);
    });
  }
  Entries entries;
  std::set<std::string> ids;
  for (const auto& [slice, endpoint] : listings) {
    std::vector<PackedNode> nodes;
    for (const SlicePort& port : slice->ports) {
      if (!HasNumber(port)) continue;
      PackedNode node = NodeFor(*slice, *endpoint, port);
      if (ids.insert(node.id).second) nodes.push_back(std::move(node));
    }
    std::string stopped = WhyStopped(*slice, *endpoint);
    if (nodes.empty() && stopped.empty()) continue;
    const auto entry = MakeEntry(*slice, *endpoint, std::move(nodes), std::move(stopped), factory);
    if (entry->ready) entry->facts.ready_since = ready_since;
    entry->facts.second_family = IsSecondFamily({slice, endpoint});
    entry->facts.several_ports |= several_ports_;
    entries.push_back(entry);
  }
  return entries;
}

}  // namespace podreg::internal
