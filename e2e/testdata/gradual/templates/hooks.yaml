{{- range $name, $event := dict "migrate" "pre-upgrade" "announce" "post-upgrade" }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  annotations: {helm.sh/hook: {{ $event }}}
spec: {{- include "task" (dict "root" $ "verdict" "pass" "script" "true") | nindent 2 }}
---
{{- end }}
apiVersion: v1
kind: Pod
metadata:
  name: check
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: "hook-succeeded,hook-failed", helm.sh/resource-group: web}
spec: {{- include "task" (dict "root" . "verdict" .Values.verdict "script" "timeout 5 wget -qO- http://web") | nindent 2 }}
