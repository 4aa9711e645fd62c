# The rights, the policy and podregd, for one namespace: kubectl -n NAMESPACE apply -k docs/deploy
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [rbac.yaml, own-pod-policy.yaml, podregd.yaml]
configurations: [name-references.yaml]
