{{- range $event, $hooks := dict "test" .Values.tests "pre-upgrade" .Values.hooks }}
{{- range $name, $h := $hooks }}
---
apiVersion: v1
kind: Pod
metadata:
  name: {{ $name }}
  annotations: {{ merge (deepCopy ($h.annotations | default dict)) (dict "helm.sh/hook" $event) | toJson }}
spec:
  hostname: hook # the pod's own name would hide a Service of that name
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: main
      image: {{ $h.image | default "busybox:1.35" }}
      command: [sh, -ec]
      args:
        - |
          expect() {
            for i in $(seq 10); do
              got=$(timeout 5 wget -qO- "$1") || true
              [ "$got" = {{ $.Values.version }} ] || { echo "$1 answered '$got'"; exit 1; }
            done
          }
          {{ $h.script }}
{{- end }}
{{- end }}
