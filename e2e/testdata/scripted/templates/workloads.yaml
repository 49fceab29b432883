{{- range $name := list "cache" "web" }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  annotations:
    helm.sh/resource-group: {{ $name }}
    {{- if eq $name "web" }}
    progressive-helm.io/depends-on: cache
    progressive-helm.io/compare: {{ ne $.Values.scheduler "fake-kubelet" | quote }}
    {{- range $key, $value := $.Values.annotations }}
    {{ $key }}: {{ $value }}
    {{- end }}
    {{- end }}
spec:
  replicas: {{ eq $name "web" | ternary $.Values.replicas 1 }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}, version: {{ eq $name "web" | ternary $.Values.version "v1" }}}
    spec:
      schedulerName: {{ $.Values.scheduler }}
      terminationGracePeriodSeconds: 1
      containers:
        - name: {{ $name }}
          image: busybox:1.35
          command: [httpd, -f, -p, "8080"]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
{{- end }}
