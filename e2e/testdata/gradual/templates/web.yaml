apiVersion: v1
kind: ConfigMap
metadata: {name: only-{{ .Values.version }}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata:
  name: web
  annotations: {{ merge (dict "helm.sh/resource-group" "web" "progressive-helm.io/compare" (not .Values.fakeKubelet | toString)) .Values.annotations | toJson }}
spec:
  {{- if ne .Values.kind "DaemonSet" }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web, version: {{ .Values.version }}}
    spec: {{- include "server" . | nindent 6 }}
