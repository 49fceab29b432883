apiVersion: apps/v1
kind: Deployment
metadata:
  name: app
  labels: {version: {{ .Values.version }}}
spec:
  replicas: 2
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app, version: {{ .Values.version }}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.35
          command: [sleep, "3600"]
          readinessProbe: {exec: {command: ["true"]}, periodSeconds: 1}
          {{- if .Values.legacy }}
          env: [{name: LEGACY, value: "yes"}]
          {{- end }}
---
apiVersion: lifecycle.example.com/v1
kind: Widget
metadata:
  name: widget
spec:
  version: {{ .Values.version }}
  served: {{ .Capabilities.APIVersions.Has "lifecycle.example.com/v1/Widget" }}
  install: {{ .Release.IsInstall }}
  {{- if .Values.legacy }}
  legacy: true
  {{- end }}
{{- if .Values.legacy }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: dropped
{{- else }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: added-{{ .Values.version }}
{{- end }}
{{- if .Values.kept }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: kept
  annotations: {helm.sh/resource-policy: keep}
{{- end }}
