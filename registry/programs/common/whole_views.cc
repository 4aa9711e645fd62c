#include "registry/programs/common/whole_views.h"

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <optional>

#include "client/base/file.h"
#include "client/base/process.h"
#include "client/base/status.h"
#include "podreg/watcher/notifier.h"
#include "registry/programs/common/shell.h"

namespace podreg::program {
namespace {

// A file in memory, unlike a pipe, cannot block on a command that does not read it.
absl::Status RunWithInput(const std::string& command, const std::string& input,
                          const std::stop_token& stop) {
  const internal::Descriptor file(memfd_create("view", MFD_CLOEXEC));
  if (pwrite(file.get(), input.data(), input.size(), 0) != std::ssize(input)) {
    return absl::InternalError("cannot pass on the view: " + internal::ErrnoText(errno));
  }
  PODREG_ASSIGN_OR_RETURN(const pid_t child,
                          internal::Spawn({"/bin/sh", "-c", command},
                                          {.stdin_fd = file.get(), .own_process_group = true}));
  const std::stop_callback end(stop, [child] { kill(-child, SIGTERM); });
  int status = 0;
  waitpid(child, &status, 0);
  if (status != 0 && !stop.stop_requested()) {
    Log(LogLevel::kWarning,
        internal::Cat("the --exec command exited with ", internal::ExitCode(status)));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ShowEach(Registry& registry, const WholeViews& views) {
  WatchOptions options = views.watch;
  options.names_only = true;
  const auto subscribe = [&](const Notifier::Trigger& trigger) {
    return registry.Subscribe(options, trigger);
  };
  PODREG_ASSIGN_OR_RETURN(const Notifier notifier,
                          Notifier::Start(subscribe, {.window = views.window}));
  const std::stop_callback end(options.stop, [&] { notifier.Kill(); });
  std::optional<std::string> last;
  while (true) {
    PODREG_RETURN_IF_ERROR(notifier.Next());
    PODREG_ASSIGN_OR_RETURN(const std::string view, views.render());
    // The burst may have touched only what is not shown, or have undone itself.
    if (std::exchange(last, view) == view) continue;
    PODREG_RETURN_IF_ERROR(views.exec.empty() ? Print(view)
                                              : RunWithInput(views.exec, view, options.stop));
  }
}

}  // namespace podreg::program
