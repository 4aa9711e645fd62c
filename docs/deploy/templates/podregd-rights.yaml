{{- if and (eq .Values.part "namespace") .Values.podregd }}
{{- $scope := include "podreg.scope" . | fromYaml }}
{{- $home := .Release.Namespace }}
{{- /* Outside its namespace, a name must not be another release's. */}}
{{- $own := printf "podregd-%s" $home }}
apiVersion: v1
kind: ServiceAccount
metadata: {name: podregd}
{{- if $scope.several }}
---
# A caller may be any pod of the cluster.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: {{ $own }}}
rules:
- {apiGroups: [""], resources: [pods{{ if $scope.all }}, services{{ end }}], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{ $own }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $own }}}
subjects:
- {kind: ServiceAccount, name: podregd, namespace: {{ quote $home }}}
{{- end }}
{{- if not (or $scope.several (has $home $scope.served)) }}
---
# To find the other replicas.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: podregd}
rules:
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: podregd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podregd}
subjects:
- {kind: ServiceAccount, name: podregd}
{{- end }}
{{- range $scope.served }}
{{- $name := eq . $home | ternary "podregd" $own }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
rules:
- {apiGroups: [""], resources: [pods, services], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}, namespace: {{ quote . }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects:
- {kind: ServiceAccount, name: podregd{{ if ne . $home }}, namespace: {{ quote $home }}{{ end }}}
{{- end }}
{{- if .Values.zones }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: podreg-zones-{{ $home }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreg-zones}
subjects:
- {kind: ServiceAccount, name: podregd, namespace: {{ quote $home }}}
{{- end }}
{{- end }}
