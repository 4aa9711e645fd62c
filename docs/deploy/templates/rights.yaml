{{- if eq .Values.part "namespace" }}
{{ .Files.Get "rbac.yaml" }}
{{- else }}
{{- /* A role counts at once, and a new admission policy only after a second. */}}
{{- if and .Values.grant (not (lookup "admissionregistration.k8s.io/v1" "ValidatingAdmissionPolicyBinding" "" "podreg-announcer")) }}
{{- range (lookup "rbac.authorization.k8s.io/v1" "RoleBinding" "" "").items }}
{{- if eq .roleRef.name "podreg-announcer" }}
{{- fail (printf "namespace %s binds podreg-announcer already, and would get the right before its guard: install with --set grant=false, wait 3 s, and upgrade with --set part=cluster alone" .metadata.namespace) }}
{{- end }}
{{- end }}
{{- end }}
{{- range .Files.Get "own-pod-policy.yaml" | replace "\r" "" | splitList "\n---\n" }}
{{- if or $.Values.grant (ne (fromYaml .).kind "ClusterRole") }}
---
{{ . }}
{{- end }}
{{- end }}
{{- end }}
