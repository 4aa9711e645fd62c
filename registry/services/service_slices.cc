#include "registry/services/service_slices.h"

#include <algorithm>
#include <set>

#include "client/base/host_port.h"
#include "client/base/strings.h"

namespace podreg::internal {
namespace {

// In place of a dialect, in explanations.
constexpr const char* kOrigin = "services";

bool HasNumber(const SlicePort& port) { return port.port.number != 0; }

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

bool SameEntry(const LiveEntryPtr& a, const LiveEntryPtr& b) {
  return std::ranges::equal(a->nodes, b->nodes,
                            [&](const EntryNode& ours, const EntryNode& theirs) {
                              return LookAlike(*a, ours, *b, theirs);
                            });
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
    touched_.push_back(endpoint.host);
  }
}

void ServiceSlices::Unlist(const SlicePtr& slice) {
  slices_.erase(std::string(slice->name()));
  for (const SliceEndpoint& endpoint : slice->endpoints) {
    Listings& listings = hosts_[endpoint.host].listings;
    listings.erase(std::ranges::remove(listings, slice, &Listing::slice).begin(), listings.end());
    touched_.push_back(endpoint.host);
  }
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

void ServiceSlices::TakeChanges(LiveEntryFactory& factory, EntryChanges& out) {
  if (has_strays() && RepackIsOver()) DropStrays();
  if (!has_strays()) rewritten_ = nullptr;
  std::vector<std::string> touched = std::exchange(touched_, {});
  std::ranges::sort(touched);
  touched.erase(std::ranges::unique(touched).begin(), touched.end());
  for (const std::string& name : touched) {
    Host& host = hosts_[name];
    const Listings& listings = ListingsOf(name, host);
    Entries entries = MakeEntries(listings, factory);
    if (!std::ranges::equal(host.entries, entries, SameEntry)) {
      // Not as pairs, as the pod may be another. The index tells watchers only the net change.
      for (LiveEntryPtr& old : host.entries) out.push_back({.before = std::move(old)});
      for (const LiveEntryPtr& entry : entries) out.push_back({.after = entry});
      host.entries = std::move(entries);
    }
    if (listings.empty()) hosts_.erase(name);
  }
}

const ServiceSlices::Listings& ServiceSlices::ListingsOf(const std::string& name,
                                                         const Host& host) const {
  const auto stray = strays_.find(name);
  return stray == strays_.end() ? host.listings : stray->second;
}

std::string_view ServiceSlices::WhyNotLive(const Listing& listing) const {
  if (!listing.endpoint->ready) {
    if (listing.endpoint->terminating) return "is terminating";
    if (!include_not_ready_) return "is not ready";
  }
  if (std::ranges::any_of(listing.slice->ports, HasNumber)) return "";
  return "has no port: give the Service one, with a targetPort that the pod has";
}

ServiceSlices::Entries ServiceSlices::MakeEntries(const Listings& listings,
                                                  LiveEntryFactory& factory) const {
  Entries entries;
  std::set<std::string> ids;
  for (const Listing& listing : listings) {
    if (!WhyNotLive(listing).empty()) continue;
    const DecodedSlice& slice = *listing.slice;
    PackedRecord record;
    record.name = slice.service;
    for (const SlicePort& port : slice.ports) {
      if (!HasNumber(port)) continue;
      PackedNode node = NodeFor(slice, *listing.endpoint, port);
      if (ids.insert(node.id).second) record.nodes.push_back(std::move(node));
    }
    if (record.nodes.empty()) continue;
    std::ranges::sort(record.nodes, {}, &PackedNode::id);
    entries.push_back(factory.Make(
        record, {.namespace_name = slice.namespace_name(), .pod = listing.endpoint->pod}));
  }
  return entries;
}

void ServiceSlices::Explain(std::vector<Explanation>& out) const {
  const DecodedSlice& any = *slices_.begin()->second;
  const auto add = [&](std::string_view pod, bool live, std::string reason) {
    out.push_back({.service = any.service,
                   .namespace_name = std::string(any.namespace_name()),
                   .pod = std::string(pod),
                   .dialect = kOrigin,
                   .live = live,
                   .reason = std::move(reason)});
  };
  if (hosts_.empty()) {
    add("", false, "the Service has no endpoint: no pod that it selects has an IP");
  }
  for (const auto& [name, host] : hosts_) {
    std::map<std::string_view, const Listing*> by_pod;
    for (const Listing& listing : ListingsOf(name, host)) {
      const Listing*& best = by_pod[listing.endpoint->pod];
      if (best == nullptr || !WhyNotLive(*best).empty()) best = &listing;
    }
    for (const auto& [pod, listing] : by_pod) {
      const std::string_view fault = WhyNotLive(*listing);
      const char* state = listing->endpoint->ready ? "is ready" : "counts, though it is not ready";
      add(pod, fault.empty(), Cat("the endpoint ", name, " ", fault.empty() ? state : fault));
    }
  }
}

}  // namespace podreg::internal
