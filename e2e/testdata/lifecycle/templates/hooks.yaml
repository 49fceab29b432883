{{- /* For each event, three hooks whose weights run against their names. */}}
{{- range $event := list "pre-install" "post-install" "pre-upgrade" "post-upgrade" "pre-rollback" "post-rollback" "pre-delete" "post-delete" }}
{{- range $name, $hook := dict "a" (list "5" "") "b" (list "0" "hook-succeeded") "c" (list "-5" "before-hook-creation,hook-failed") }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: hook-{{ $event }}-{{ $name }}
  annotations:
    helm.sh/hook: {{ $event }}
    helm.sh/hook-weight: {{ first $hook | quote }}
    {{- with last $hook }}
    helm.sh/hook-delete-policy: {{ . }}
    {{- end }}
data:
  version: {{ $.Values.version }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: hook-migrate
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - {name: main, image: "busybox:1.35", command: [echo, "migrated to {{ .Values.version }}"]}
---
apiVersion: v1
kind: Pod
metadata:
  name: check
  annotations:
    helm.sh/hook: test
    helm.sh/hook-delete-policy: hook-succeeded,hook-failed
    progressive-helm.io/test: final
spec:
  restartPolicy: Never
  containers:
    - {name: main, image: "busybox:1.35", command: [sh, -c, "echo checked; exit {{ ternary 1 0 .Values.failTest }}"]}
