apiVersion: apps/v1
kind: {{ .Values.kind }}
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web, version: {{ .Values.version }}}}
    spec:
      containers:
        - name: main
          image: nginx:1.22.1
          command:
            - sh
            - -c
            - |
              echo 'server { listen 8080; access_log off;
                location / { return 200 {{ .Values.version }}; }
                location /buy { return {{ .Values.buy }} {{ .Values.version }}; } }' >/etc/nginx/conf.d/default.conf
              exec nginx -g 'daemon off;'
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {port: http}, periodSeconds: 1, timeoutSeconds: 10}
          # A gateway takes seconds to learn that a pod is stopping, with or without a traffic step.
          lifecycle: {preStop: {sleep: {seconds: 8}}}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{name: http, port: 80, targetPort: http}]
