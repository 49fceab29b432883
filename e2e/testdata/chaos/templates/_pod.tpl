{{- define "pod" -}}
schedulerName: fake-kubelet
containers:
  - name: main
    image: busybox:1.35
    args: ["sleep {{ .seconds }}"]
    {{- with .verdict }}
    env: [{name: VERDICT, value: {{ . }}}, {name: TARGET, value: "http://web"}, {name: LOG, value: "it is a {{ . }}"}]
restartPolicy: Never
    {{- else }}
    readinessProbe: {tcpSocket: {port: 8080}}
    {{- with .reads }}
    volumeMounts: [{name: config, mountPath: /config}]
volumes: [{name: config, configMap: {name: {{ . }}}}]
    {{- end }}
    {{- end }}
{{- end }}
