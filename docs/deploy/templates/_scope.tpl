{{/* What podregd serves, as YAML. */}}
{{- define "podreg.scope" -}}
{{- $served := .Values.namespaces | default (list .Release.Namespace) | uniq -}}
{{- $all := has "*" $served -}}
all: {{ $all }}
several: {{ or $all (gt (len $served) 1) }}
served: {{ $all | ternary (list) $served | toJson }}
admins: {{ append .Values.adminNamespaces .Values.prometheusNamespace | compact | uniq | toJson }}
{{- end }}
