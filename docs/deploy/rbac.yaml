# Rights for the pods of one namespace. Apply with: kubectl -n NAMESPACE apply -f rbac.yaml
# Set serviceAccountName to "podreg" in pods that register, and to "podreg-reader" in the others.
# No pod can register until the cluster has own-pod-policy.yaml, which holds that right and its guard.
apiVersion: v1
kind: ServiceAccount
metadata: {name: podreg}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podreg}
rules:
# The annotations of Services hold the policies.
- {apiGroups: [""], resources: [pods, services], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podreg}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podreg}
subjects:
- {kind: ServiceAccount, name: podreg}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podreg-announcer}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreg-announcer}
subjects:
- {kind: ServiceAccount, name: podreg}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: podreg-reader}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podreg-reader}
rules:
- {apiGroups: [""], resources: [pods, services], verbs: [list, watch]}
# Uncomment what you use of the watcher library, and add any other kind in the same way.
# - {apiGroups: [apps], resources: [deployments], verbs: [list, watch]}
# - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podreg-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podreg-reader}
subjects:
- {kind: ServiceAccount, name: podreg-reader}
---
# For podreg split, abort, promote, policy and rollout. Bind it to people and pipelines, and to no pod
# that serves:
#   kubectl -n NAMESPACE create rolebinding podreg-operator --role podreg-operator --group on-call
# "patch" reaches every Service of the namespace, selector and all.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podreg-operator}
rules:
- {apiGroups: [""], resources: [services], verbs: [list, watch, create, patch]}
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
