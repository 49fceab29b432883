{{- range $i := until 2000 }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings-{{ $i }}}
data:
  version: {{ $.Values.version | quote }}
  name: settings-{{ $i }}
{{- end }}
