# Neither is replaced if a dead run has left it.
apiVersion: v1
kind: Pod
metadata:
  name: migrate
  annotations: {helm.sh/hook: "pre-install,pre-upgrade", helm.sh/hook-delete-policy: hook-succeeded}
spec: {{- include "pod" (dict "seconds" .Values.migration "verdict" "pass") | nindent 2 }}
---
apiVersion: v1
kind: Pod
metadata:
  name: check
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"}
spec: {{- include "pod" (dict "seconds" 0 "verdict" .Values.verdict) | nindent 2 }}
