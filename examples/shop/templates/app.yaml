apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-app
spec:
  selector: {app: {{ .Release.Name }}-app}
  ports: [{port: 80, targetPort: http}]
---
# Nothing here waits or tries again: without its certificate or its table, it fails.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-app
  annotations:
    helm.sh/resource-group: app
    progressive-helm.io/depends-on: certificate, migration
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }}-app}
  template:
    metadata:
      labels: {app: {{ .Release.Name }}-app, version: {{ quote .Values.version }}}
    spec:
      terminationGracePeriodSeconds: 1
      initContainers:
        - name: products
          image: {{ .Values.db.image }}
          command: [psql, --tuples-only, --no-align, --output=/www/products, --command, SELECT name FROM products ORDER BY name]
          env: {{- include "shop.database" . | nindent 12 }}
          volumeMounts: [{name: www, mountPath: /www}]
      containers:
        - name: web
          image: busybox:1.35
          command: [sh, -ec]
          args:
            - |
              test -s /tls/tls.crt
              cd /www
              {{- if not .Values.broken }}
              echo {{ .Values.version }} > index.html
              {{- end }}
              httpd -f -p 8080 & wait
          ports: [{name: http, containerPort: 8080}]
          readinessProbe:
            httpGet: {path: /products, port: http}
            periodSeconds: 1
          volumeMounts:
            - {name: www, mountPath: /www}
            - {name: tls, mountPath: /tls}
      volumes:
        - {name: www, emptyDir: {}}
        - {name: tls, secret: {secretName: {{ .Release.Name }}-tls}}
