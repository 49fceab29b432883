apiVersion: v1
kind: ConfigMap
metadata:
  name: echo
data:
  values: {{ toJson .Values | quote }}
  chart: {{ .Chart.Version }}
  rendered: by-helm
