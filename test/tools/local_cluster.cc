// ./dev cluster: a control plane to play with. Stdout gets only the line that sets KUBECONFIG.
#include <iostream>

#include "test/support/space.h"

int main() {
  using namespace podreg::test;
  return RunTool([] {
    ControlPlane cluster;
    cluster.StartControllers();
    const Space space(cluster, "default");
    space.AddPod("pod-a", {.ip = "127.0.0.2"});
    space.AddPod("pod-b", {.ip = "127.0.0.3"});
    std::cout << "export KUBECONFIG=" << cluster.admin_kubeconfig() << "\n" << std::flush;
    std::cerr << "\nNo kubelet runs, so nothing starts; pod-a and pod-b are marked as ready.\n"
              << "In another terminal, set KUBECONFIG as above and try:\n"
              << "  build/podreg register orders --address :8080 --pod pod-a\n"
              << "  build/podreg get orders\n"
              << "  " << ControlPlane::Binary("kubectl") << " get pods --show-labels\n"
              << "Ctrl-C stops the control plane and removes its data.\n";
    Eventually([] { return false; }, std::chrono::hours(24));
    return 0;
  });
}
