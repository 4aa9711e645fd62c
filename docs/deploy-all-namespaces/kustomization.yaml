# The base in the namespace "podreg", with a podregd that reads every namespace, and shows each
# pod its own. The cluster needs ../deploy/own-pod-policy.yaml too.
#   kubectl apply -k docs/deploy-all-namespaces
# It lies beside the base because kustomize refuses an overlay inside its base.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: podreg
resources: [namespace.yaml, ../deploy]
patches:
- target: {kind: Role, name: podregd}
  options: {allowKindChange: true}
  patch: |
    - {op: replace, path: /kind, value: ClusterRole}
    - {op: add, path: /rules/-, value: {apiGroups: [""], resources: [nodes], verbs: [list, watch]}}
- target: {kind: RoleBinding, name: podregd}
  options: {allowKindChange: true}
  patch: |
    - {op: replace, path: /kind, value: ClusterRoleBinding}
    - {op: replace, path: /roleRef/kind, value: ClusterRole}
- target: {kind: Deployment, name: podregd}
  patch: |
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --all-namespaces}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --callers=enforce}
    - {op: add, path: /spec/template/spec/containers/0/args/-, value: --admin-namespace=monitoring}
- target: {kind: NetworkPolicy, name: podregd}
  patch: |
    - op: replace
      path: /spec/ingress
      value:
      - from: [{namespaceSelector: {}}]
        ports: [{port: xds}, {port: http}]
