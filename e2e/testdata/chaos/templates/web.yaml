apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  # The fake kubelet's pods answer no request.
  annotations: {helm.sh/resource-group: web, progressive-helm.io/depends-on: db, progressive-helm.io/compare: "false"}
spec:
  replicas: 4
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 1}
  selector: {matchLabels: {app: web}}
  template:
    metadata:
      labels: {app: web, version: {{ .Values.version }}}
    spec: {{- include "pod" (dict "seconds" 0.2 "reads" "settings") | nindent 6 }}
