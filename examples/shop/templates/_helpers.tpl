{{- define "shop.database" -}}
- {name: PGHOST, value: {{ .Release.Name }}-db}
- {name: PGUSER, value: postgres}
- name: PGPASSWORD
  valueFrom: {secretKeyRef: {name: {{ .Release.Name }}-db, key: password}}
{{- end }}
