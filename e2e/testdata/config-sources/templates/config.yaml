{{- range list "mounted" "projected" "all" "one" }}
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ . }}}
data: {CONFIG_{{ . }}: {{ $.Values.answer }}}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ . }}}
stringData: {SECRET_{{ . }}: {{ $.Values.answer }}}
---
{{- end }}
