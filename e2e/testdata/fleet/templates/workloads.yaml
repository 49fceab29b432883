{{- range $name, $w := .Values.workloads }}
---
apiVersion: apps/v1
kind: {{ $w.kind | default "Deployment" }}
metadata:
  name: {{ $name }}
  annotations: {{ toJson ($w.annotations | default dict) }}
spec:
  {{- if ne ($w.kind | default "") "DaemonSet" }}
  replicas: {{ $w.replicas | default 2 }}
  {{- end }}
  {{- with $w.spec }}{{ toYaml . | nindent 2 }}{{ end }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}, group: {{ $w.group | default $name }}, version: {{ $.Values.version }}}
    spec:
      terminationGracePeriodSeconds: {{ $w.grace | default 1 }}
      {{- with $w.podSpec }}{{ toYaml . | nindent 6 }}{{ end }}
      containers:
        - name: web
          image: busybox:1.35
          {{- with $w.container }}{{ toYaml . | nindent 10 }}{{ end }}
          command: [sh, -c]
          args:
            - |
              mkdir /tmp/www; cd /tmp/www; echo ok > ready; echo {{ $.Values.version }} > index.html
              {{ $w.before }}
              httpd -f -p 8080 & wait
          {{- if dig "probe" true $w }}
          readinessProbe: {httpGet: {path: /ready, port: 8080}, periodSeconds: 1}
          {{- end }}
{{- if not $w.group }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  selector: {group: {{ $name }}}
  {{- $w.service | default (dict "ports" (list (dict "port" 80 "targetPort" 8080))) | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
