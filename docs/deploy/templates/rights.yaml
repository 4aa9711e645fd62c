{{ .Files.Get (eq .Values.part "cluster" | ternary "own-pod-policy.yaml" "rbac.yaml") }}
