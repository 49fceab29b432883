{{- range $i := until (int .Values.apps) }}
{{- $name := printf "app-%d" $i }}
{{- range $part := list "settings" "flags" "routes" "texts" }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ $name }}-{{ $part }}}
data:
  {{- range $line := until 10 }}
  key-{{ $line }}: {{ printf "%s %s %d" $name $part $line | sha256sum | quote }}
  {{- end }}
{{- end }}
---
apiVersion: v1
kind: Secret
metadata: {name: {{ $name }}}
data: {password: {{ sha256sum $name | b64enc }}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: {{ $name }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: {{ $name }}}
rules: [{apiGroups: [""], resources: [configmaps], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: {{ $name }}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace }}}]
---
apiVersion: v1
kind: Service
metadata: {name: {{ $name }}}
spec:
  selector: {app: {{ $name }}}
  ports: [{name: http, port: 80, targetPort: http}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: {{ $name }}}
spec:
  replicas: 1
  selector:
    matchLabels: {app: {{ $name }}}
  template:
    metadata:
      labels: {app: {{ $name }}, version: v1}
    spec:
      serviceAccountName: {{ $name }}
      terminationGracePeriodSeconds: 0
      containers:
        - name: app
          image: busybox:1.35
          command: [httpd, -f, -p, "8080"]
          ports: [{name: http, containerPort: 8080}]
          envFrom: [{secretRef: {name: {{ $name }}}}]
          readinessProbe:
            tcpSocket: {port: http}
{{- end }}
