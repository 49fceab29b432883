apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {version: {{ .Values.version }}, colour: {{ .Values.colour }}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: only-{{ .Values.version }}}
{{- if eq .Values.version "v1" }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: scratch
  annotations: {progressive-helm.io/wait: never}
spec:
  storageClassName: none
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Mi}}
{{- end }}
