apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  annotations: {helm.sh/resource-group: db}
spec:
  replicas: 3
  selector: {matchLabels: {app: db}}
  template:
    metadata:
      labels: {app: db, version: {{ .Values.version }}}
    spec: {{- include "pod" (dict "seconds" 0.2) | nindent 6 }}
