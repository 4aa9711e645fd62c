// A child of fork has a copy of every object, but none of the threads, and its sockets and locks
// are its parent's. So it must leave those objects exactly as they are.
#pragma once

#include <unistd.h>

#include <memory>
#include <utility>

namespace podreg::internal {

// Remembers the process that constructed it.
class Origin {
 public:
  bool forked() const { return getpid() != pid_; }

 private:
  pid_t pid_ = getpid();
};

// As std::make_shared, but a child of fork never destroys the object.
template <typename T, typename... Args>
std::shared_ptr<T> MakeForkSafe(Args&&... args) {
  return {new T(std::forward<Args>(args)...), [origin = Origin()](T* object) {
            if (!origin.forked()) delete object;
          }};
}

}  // namespace podreg::internal
