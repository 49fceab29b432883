{{- define "workload" }}
apiVersion: apps/v1
kind: {{ .kind }}
metadata: {name: {{ .name }}}
spec:
  {{ .spec }}
  selector: {matchLabels: {app: {{ .name }}}}
  template:
    metadata:
      labels: {app: {{ .name }}, version: {{ .version }}}
    spec:
      terminationGracePeriodSeconds: 0
      containers:
        - name: main
          image: busybox:1.35
          # It serves a line for each of its eight sources, and exits when /tmp/exit appears.
          command:
            - sh
            - -c
            - |
              load() { (awk 1 /conf/*/*; env | sed -n "s/^\(CONFIG\|SECRET\)_.*=//p") > /tmp/new; mv /tmp/new /tmp/index.html; }
              load; httpd -p 8080 -h /tmp
              until [ -e /tmp/exit ]; do sleep 0.5; {{ if .reloads }}load; {{ end }}done
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
          envFrom: [{configMapRef: {name: all}}, {secretRef: {name: all}}]
          env:
            - {name: CONFIG_one, valueFrom: {configMapKeyRef: {name: one, key: CONFIG_one}}}
            - {name: SECRET_one, valueFrom: {secretKeyRef: {name: one, key: SECRET_one}}}
          volumeMounts: [{name: config, mountPath: /conf/config}, {name: secret, mountPath: /conf/secret}, {name: both, mountPath: /conf/both}]
      volumes:
        - {name: config, configMap: {name: mounted}}
        - {name: secret, secret: {secretName: mounted}}
        - {name: both, projected: {sources: [{configMap: {name: projected}}, {secret: {name: projected}}]}}
---
{{- end }}
{{ include "workload" (dict "kind" "Deployment" "name" "web" "version" .Values.version "spec" "replicas: 2" "reloads" true) }}
{{ include "workload" (dict "kind" "StatefulSet" "name" "db" "version" "v1" "spec" "replicas: 2") }}
{{ include "workload" (dict "kind" "DaemonSet" "name" "agent" "version" "v1" "spec" "updateStrategy: {rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}") }}
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {selector: {app: web}, ports: [{port: 8080}]}
