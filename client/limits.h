// Bounds on input, each above anything real. docs/guarantees.md lists them for users.
#pragma once

#include <cstddef>

namespace podreg::internal {

inline constexpr size_t kMiB = size_t{1} << 20;

// One event, or one item of a list. etcd refuses objects over 1.5 MiB; JSON escapes add to that.
inline constexpr size_t kMaxObjectBytes = 16 * kMiB;
inline constexpr size_t kMaxPageBytes = 1024 * kMiB;
// The API server itself refuses JSON that nests deeper than 10,000.
inline constexpr size_t kMaxObjectDepth = 10'100;
inline constexpr size_t kMaxErrorBodyBytes = 4 * kMiB;

inline constexpr size_t kMaxFileBytes = 16 * kMiB;
inline constexpr size_t kMaxFileDepth = 100;
// Counted with aliases expanded.
inline constexpr size_t kMaxFileValues = 500'000;

inline constexpr size_t kMaxExecReplyBytes = 1 * kMiB;

}  // namespace podreg::internal
