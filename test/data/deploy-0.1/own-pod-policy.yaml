# Narrows "patch" on pods to the caller's own pod, and to the registry's keys. Kubernetes 1.30 or later.
# It covers every service account named "podreg". If you bind the Role to others, add them under
# matchConditions: an account that does not match is not restricted.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podreg-own-pod}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
  - name: podreg-accounts
    expression: "request.userInfo.username.matches('^system:serviceaccount:[^:]+:podreg$')"
  variables:
  - name: podUid
    expression: >-
      has(request.userInfo.extra) && 'authentication.kubernetes.io/pod-uid' in request.userInfo.extra
      ? request.userInfo.extra['authentication.kubernetes.io/pod-uid'][0] : ''
  - {name: new, expression: "dyn(object.metadata)"}
  - {name: old, expression: "dyn(oldObject.metadata)"}
  - {name: newL, expression: "has(object.metadata.labels) ? object.metadata.labels : {}"}
  - {name: oldL, expression: "has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"}
  - {name: newA, expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"}
  - {name: oldA, expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"}
  validations:
  - reason: Forbidden
    message: "podreg: a pod may patch only itself, with a pod-bound token"
    expression: "variables.podUid != '' && variables.podUid == variables.old.uid"
  - reason: Forbidden
    message: "podreg: the pod spec may not change"
    expression: "object.spec == oldObject.spec"
  - reason: Forbidden
    message: "podreg: only the labels micro, micro.mu/* and go.micro/* may change"
    expression: >-
      variables.newL.all(k, k == 'micro' || k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        (k in variables.oldL && variables.oldL[k] == variables.newL[k])) &&
      variables.oldL.all(k, k == 'micro' || k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        k in variables.newL)
  - reason: Forbidden
    message: "podreg: only the annotations micro.mu/* and go.micro/* may change"
    expression: >-
      variables.newA.all(k, k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        (k in variables.oldA && variables.oldA[k] == variables.newA[k])) &&
      variables.oldA.all(k, k.startsWith('micro.mu/') || k.startsWith('go.micro/') || k in variables.newA)
  - reason: Forbidden
    message: "podreg: finalizers, owners and generateName may not change"
    expression: >-
      (has(variables.new.finalizers) ? variables.new.finalizers : []) ==
        (has(variables.old.finalizers) ? variables.old.finalizers : []) &&
      (has(variables.new.ownerReferences) ? variables.new.ownerReferences : []) ==
        (has(variables.old.ownerReferences) ? variables.old.ownerReferences : []) &&
      (has(variables.new.generateName) ? variables.new.generateName : '') ==
        (has(variables.old.generateName) ? variables.old.generateName : '')
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: podreg-own-pod}
spec:
  policyName: podreg-own-pod
  validationActions: [Deny]
