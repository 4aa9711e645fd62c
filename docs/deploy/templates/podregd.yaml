{{- /* ../podregd.yaml, with the values in their places. Its rights are in podregd-rights.yaml. */}}
{{- if and (eq .Values.part "namespace") .Values.podregd }}
{{- $scope := include "podreg.scope" . | fromYaml }}
{{- $base := dict }}
{{- range .Files.Get "podregd.yaml" | replace "\r" "" | splitList "\n---\n" }}
{{- $_ := set $base (fromYaml .).kind (fromYaml .) }}
{{- end }}

{{- $pod := $base.Deployment.spec.template.spec }}
{{- $container := first $pod.containers }}
{{- $args := $container.args }}
{{- if $scope.all }}
{{- $args = append $args "--all-namespaces" }}
{{- else if .Values.namespaces }}
{{- range $scope.served }}{{ $args = append $args (print "--namespace=" .) }}{{ end }}
{{- end }}
{{- if or $scope.several (eq .Values.callers "any") }}
{{- $args = append $args (print "--callers=" .Values.callers) }}
{{- end }}
{{- if $scope.several }}
{{- range $scope.admins }}{{ $args = append $args (print "--admin-namespace=" .) }}{{ end }}
{{- end }}
{{- $_ := set $container "args" (concat $args .Values.extraArgs) }}
{{- $_ := set $container "image" .Values.image }}
{{- $_ := set $container "resources" .Values.resources }}
{{- $_ := set $base.Deployment.spec "replicas" .Values.replicas }}
{{- with .Values.imagePullSecrets }}{{ $_ := set $pod "imagePullSecrets" . }}{{ end }}

{{- /* A podregd of several namespaces checks its callers itself. */}}
{{- $callers := first $base.NetworkPolicy.spec.ingress }}
{{- $scrapers := last $base.NetworkPolicy.spec.ingress }}
{{- $label := "kubernetes.io/metadata.name" }}
{{- if $scope.several }}
{{- $_ := set $callers "from" (list (dict "namespaceSelector" dict)) }}
{{- else if ne (first $scope.served) .Release.Namespace }}
{{- $served := dict "namespaceSelector" (dict "matchLabels" (dict $label (first $scope.served))) }}
{{- $_ := set $callers "from" (list $served (dict "podSelector" $base.NetworkPolicy.spec.podSelector)) }}
{{- end }}
{{- $_ := set (first $scrapers.from).namespaceSelector.matchLabels $label .Values.prometheusNamespace }}
{{- if or $scope.several (not .Values.prometheusNamespace) }}
{{- $_ := set $base.NetworkPolicy.spec "ingress" (list $callers) }}
{{- end }}

{{- range omit $base "ServiceAccount" "Role" "RoleBinding" }}
---
{{ toYaml . }}
{{- end }}
{{- end }}
