apiVersion: v1
kind: Pod
metadata:
  name: checkout
  annotations:
    helm.sh/hook: test
spec:
  schedulerName: {{ .Values.scheduler }}
  restartPolicy: Never
  terminationGracePeriodSeconds: 1
  containers:
    - name: check
      image: busybox:1.35
      env:
        - {name: TARGET, value: "http://web"}
        - {name: VERDICT, value: {{ .Values.verdict }}}
        - {name: NOISE, value: "{{ .Values.noise }}"}
        - {name: LOG, value: {{ toJson .Values.log }}}
      command: [sh, -c]
      args:
        - |
          yes '{{ repeat 167 "noise " }}' | head -n "$NOISE"
          printf '%s\n' "$LOG"
          [ "$VERDICT" != hang ] || sleep 3600
          [ "$VERDICT" = pass ]
