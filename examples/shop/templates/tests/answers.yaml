apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-answers
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: wget
      image: busybox:1.35
      command: [sh, -ec]
      args:
        - |
          for i in $(seq 5); do
            timeout 5 wget -qO- {{ .Release.Name }}-app | grep -x {{ .Values.version }}
          done
