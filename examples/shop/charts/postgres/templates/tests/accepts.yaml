apiVersion: v1
kind: Pod
metadata:
  name: {{ .Release.Name }}-{{ .Chart.Name }}-accepts
  annotations:
    helm.sh/hook: test
spec:
  restartPolicy: Never
  containers:
    - name: ready
      image: {{ .Values.image }}
      command: [pg_isready, --host, {{ .Release.Name }}-{{ .Chart.Name }}]
