{{- range $branch, $layers := .Values.branches }}
{{- range $i, $seconds := $layers }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $branch }}-{{ $i }}
  annotations:
    helm.sh/resource-group: {{ $branch }}-{{ $i }}
    {{- if $i }}
    progressive-helm.io/depends-on: {{ $branch }}-{{ sub $i 1 }}
    {{- end }}
spec:
  replicas: 1
  selector:
    matchLabels: {app: {{ $branch }}-{{ $i }}}
  template:
    metadata:
      labels: {app: {{ $branch }}-{{ $i }}, branch: {{ $branch }}, version: v1}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.35
          command: [sh, -c]
          args: ["sleep {{ $seconds }}; exec httpd -f -p 8080"]
          readinessProbe:
            tcpSocket: {port: 8080}
            periodSeconds: 1
{{- end }}
{{- end }}
