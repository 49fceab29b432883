{{- if .Values.worker }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: worker-{{ .Values.version }}
  annotations: {helm.sh/resource-group: worker, progressive-helm.io/depends-on: web}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  annotations: {helm.sh/resource-group: worker, progressive-helm.io/depends-on: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: worker}}
  template:
    metadata:
      labels: {app: worker, version: {{ .Values.version }}}
    spec: {{- include "server" . | nindent 6 }}
{{- end }}
