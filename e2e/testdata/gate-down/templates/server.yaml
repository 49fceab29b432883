{{- if .Values.server }}
apiVersion: apps/v1
kind: Deployment
metadata: {name: server}
spec:
  selector: {matchLabels: {app: prom}}
  template:
    metadata:
      labels: {app: prom}
    spec:
      terminationGracePeriodSeconds: 1
      containers:
        - name: server
          image: busybox:1.35
          command:
            - sh
            - -c
            - |
              mkdir /tmp/cgi-bin
              printf '#!/bin/sh\nhead -c "$CONTENT_LENGTH" >/dev/null\necho "Content-Type: text/plain"\necho\n' > /tmp/cgi-bin/verdict
              chmod +x /tmp/cgi-bin/verdict
              httpd -f -p 9090 -h /tmp & wait
          readinessProbe: {tcpSocket: {port: 9090}, periodSeconds: 1}
{{- end }}
