# Narrows "patch" on pods to the caller's own pod, and to the registry's keys. Kubernetes 1.30 or later.
# A cordon is not among those keys, so a pod can neither set nor lift its own.
# It covers every service account named "podreg", and whoever holds the Role "podreg" of rbac.yaml
# under any name. One copy serves the whole cluster.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: podreg-own-pod}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods]}
  matchConditions:
  # The Role holds this right for one name. Administrators hold it for all, and are left alone.
  - name: podreg-accounts
    expression: |-
      request.userInfo.username.matches('^system:serviceaccount:[^:]+:podreg$') ||
      (authorizer.group('authorization.k8s.io').resource('localsubjectaccessreviews')
        .namespace(request.namespace).name('podreg-own-pod-only').check('create').allowed() &&
      !authorizer.group('authorization.k8s.io').resource('localsubjectaccessreviews')
        .namespace(request.namespace).check('create').allowed())
  variables:
  - name: podUid
    expression: |-
      has(request.userInfo.extra) && 'authentication.kubernetes.io/pod-uid' in request.userInfo.extra
      ? request.userInfo.extra['authentication.kubernetes.io/pod-uid'][0] : ''
  - {name: new, expression: "dyn(object.metadata)"}
  - {name: old, expression: "dyn(oldObject.metadata)"}
  - {name: newL, expression: "has(object.metadata.labels) ? object.metadata.labels : {}"}
  - {name: oldL, expression: "has(oldObject.metadata.labels) ? oldObject.metadata.labels : {}"}
  - {name: newA, expression: "has(object.metadata.annotations) ? object.metadata.annotations : {}"}
  - {name: oldA, expression: "has(oldObject.metadata.annotations) ? oldObject.metadata.annotations : {}"}
  - name: labels
    expression: "['micro', 'kratos-service-id', 'kratos-service-app', 'kratos-service-version']"
  - {name: annotations, expression: "['kratos-service-metadata', 'kratos-service-protocols']"}
  validations:
  - reason: Forbidden
    message: "podreg: a pod may patch only itself, with a pod-bound token"
    expression: "variables.podUid != '' && variables.podUid == variables.old.uid"
  - reason: Forbidden
    message: "podreg: the pod spec may not change"
    expression: "object.spec == oldObject.spec"
  - reason: Forbidden
    message: "podreg: only the labels micro, micro.mu/*, go.micro/* and kratos-service-{id,app,version} may change"
    expression: |-
      variables.newL.all(k, k in variables.labels || k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        (k in variables.oldL && variables.oldL[k] == variables.newL[k])) &&
      variables.oldL.all(k, k in variables.labels || k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        k in variables.newL)
  - reason: Forbidden
    message: "podreg: only the annotations micro.mu/*, go.micro/* and kratos-service-{metadata,protocols} may change"
    expression: |-
      variables.newA.all(k, k in variables.annotations || k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        (k in variables.oldA && variables.oldA[k] == variables.newA[k])) &&
      variables.oldA.all(k, k in variables.annotations || k.startsWith('micro.mu/') || k.startsWith('go.micro/') ||
        k in variables.newA)
  - reason: Forbidden
    message: "podreg: finalizers, owners and generateName may not change"
    expression: |-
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
