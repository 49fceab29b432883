{{- $name := printf "%s-%s" .Release.Name .Chart.Name }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
stringData:
  password: {{ required "give the database a password" .Values.password | quote }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  clusterIP: None
  selector: {app: {{ $name }}}
  ports: [{port: 5432}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}}
    spec:
      initContainers:
        - name: own
          image: {{ .Values.image }}
          command: [chown, "999:999", /data]
          volumeMounts: [{name: data, mountPath: /data}]
      containers:
        - name: postgres
          image: {{ .Values.image }}
          securityContext: {runAsUser: 999, runAsGroup: 999}
          command: [sh, -ec]
          args:
            - |
              if [ ! -s "$PGDATA/PG_VERSION" ]; then
                initdb --username=postgres --pwfile=/secret/password --auth=scram-sha-256 --locale=C
                echo "host all all all scram-sha-256" >> "$PGDATA/pg_hba.conf"
              fi
              postgres -c listen_addresses='*' -c unix_socket_directories=/tmp -c max_connections={{ .Values.maxConnections }} &
              trap 'kill -INT $!; wait' TERM
              wait $!
          env: [{name: PGDATA, value: /data/postgres}]
          readinessProbe:
            exec: {command: [pg_isready, --host=127.0.0.1]}
            periodSeconds: 1
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: secret, mountPath: /secret}
      volumes: [{name: secret, secret: {secretName: {{ $name }}}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.storage }}}}
