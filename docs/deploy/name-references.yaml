# For kustomize, not for the cluster. Without it, kubectl 1.30 renames the policy under a
# namePrefix and leaves the old name in its binding, which then enforces nothing.
nameReference:
- group: admissionregistration.k8s.io
  kind: ValidatingAdmissionPolicy
  fieldSpecs:
  - {group: admissionregistration.k8s.io, kind: ValidatingAdmissionPolicyBinding, path: spec/policyName}
