# One namespace's part, its rights and podregd: kubectl -n NAMESPACE apply -k docs/deploy
# The cluster's part, own-pod-policy.yaml, comes first and is not in here.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, podregd.yaml]
configurations: [name-references.yaml]
