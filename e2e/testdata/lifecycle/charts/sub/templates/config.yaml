apiVersion: v1
kind: ConfigMap
metadata:
  name: sub
data:
  colour: {{ .Values.colour }}
