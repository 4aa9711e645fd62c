# For kustomize, not for the cluster. If an overlay with a namePrefix adds own-pod-policy.yaml, kubectl 1.30
# would rename the policy and leave the old name in its binding, which then enforces nothing.
nameReference:
- group: admissionregistration.k8s.io
  kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - {group: admissionregistration.k8s.io, kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
