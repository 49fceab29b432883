apiVersion: v1
kind: ConfigMap
metadata: {name: app}
data: {answer: {{ quote .Values.answer }}}
---
apiVersion: v1
kind: Service
metadata: {name: app}
spec: {selector: {app: app}, ports: [{port: 8080}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: app}
spec:
  replicas: {{ .Values.replicas }}
  selector: {matchLabels: {app: app}}
  template:
    metadata:
      labels: {app: app}
      {{- if .Values.checksum }}
      annotations: {checksum/config: {{ sha256sum .Values.answer | quote }}}
      {{- end }}
    spec:
      terminationGracePeriodSeconds: 3
      containers:
        - name: web
          image: busybox:1.35
          # Like nginx, it reads its configuration once, as it starts.
          command: [sh, -c, "awk 1 /conf/answer > /tmp/index.html; httpd -f -p 8080 -h /tmp & wait"]
          readinessProbe: {httpGet: {path: /, port: 8080}, periodSeconds: 1}
          volumeMounts: [{name: conf, mountPath: /conf}]
      volumes: [{name: conf, configMap: {name: app}}]
