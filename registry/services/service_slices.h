// The slices of one Service in one namespace, merged into entries.
//
// Kubernetes' controller moves endpoints between slices only when the Service's ports change. It
// then deals them all out anew and rewrites one slice after another, so an endpoint can be in two
// slices for a while, or in none. Here that is a *repack*. An endpoint that leaves its last slice
// as that slice's ports change is kept until it shows up again, or the repack is over. One that
// leaves in any other way is gone at once.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/container/inlined_vector.h"
#include "registry/services/decoded_slice.h"
#include "registry/state/index.h"

namespace podreg::internal {

// Not thread-safe.
class ServiceSlices {
 public:
  // Two states of one slice, of which one may be null. Returns whether it is a step of a repack.
  bool Replace(const SlicePtr& before, const SlicePtr& after);

  // Appends what has happened to the entries since the last call. It looks only at the hosts of
  // the slices that were replaced. `ready_since` is for those that have turned ready.
  void TakeChanges(EntryFactory& factory, uint32_t ready_since, EntryChanges& out);

  // Whether it keeps an endpoint that is in no slice.
  bool has_strays() const { return !strays_.empty(); }
  void DropStrays();

  bool empty() const { return slices_.empty(); }

 private:
  // One slice's mention of an endpoint.
  struct Listing {
    SlicePtr slice;
    const SliceEndpoint* endpoint;
  };
  using Listings = absl::InlinedVector<Listing, 1>;
  using Entries = absl::InlinedVector<EntryPtr, 1>;

  struct Host {
    // Sorted by the slice's name. Where they disagree, the first that is ready wins.
    Listings listings;
    // As the index has them. No two share a node.
    Entries entries;
  };

  // The endpoints of one pod. A dual-stack Service lists it in a slice of each family.
  struct Families {
    int ipv4_listings = 0;
    std::vector<std::string> ipv6_hosts;
  };

  void List(const SlicePtr& slice);
  void Unlist(const SlicePtr& slice);
  bool RepackIsOver() const;
  const Listings& ListingsOf(const std::string& name, const Host& host) const;
  Entries MakeEntries(Listings listings, uint32_t ready_since, EntryFactory& factory) const;
  void CountFamily(const DecodedSlice& slice, const SliceEndpoint& endpoint, int change);
  bool IsSecondFamily(const Listing& listing) const;

  std::map<std::string, SlicePtr, std::less<>> slices_;
  absl::flat_hash_map<std::string, Host> hosts_;
  absl::flat_hash_map<std::string, Families> pods_;
  // Whether any slice has. Then a pod that has just one of them is not to be called on that.
  bool several_ports_ = false;
  // The last listings of the hosts that a repack has left in no slice.
  absl::flat_hash_map<std::string, Listings> strays_;
  // What the latest step of a repack wrote. Set while there are strays.
  SlicePtr rewritten_;
  // While there is a slice and no host, the entry that says so.
  EntryPtr no_endpoint_;
  // The hosts whose entries may be out of date. It may have repeats.
  std::vector<std::string> touched_;
};

}  // namespace podreg::internal
