{{- define "placement" -}}
terminationGracePeriodSeconds: 1
{{- if .Values.fakeKubelet }}
schedulerName: fake-kubelet
nodeSelector: {example.com/namespace: {{ .Release.Namespace }}}
tolerations: [{operator: Exists}]
{{- end }}
{{- end }}

{{- define "server" -}}
{{ include "placement" . }}
volumes: [{name: tmp, emptyDir: {}}]
containers:
  - name: main
    image: busybox:1.35
    env: [{name: FAILING, value: "{{ .Values.failing }}"}, {name: CRASH_AFTER, value: "{{ .Values.crashAfter }}"}, {name: LOG, value: serving}]
    volumeMounts: [{name: tmp, mountPath: /tmp}]
    readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}
    command: [sh, -ec]
    args:
      - |
        sleep {{ .Values.startupSeconds }}; mkdir -p /tmp/www/cgi-bin; cd /tmp/www; echo {{ .Values.version }} > index.html; touch codes
        cat > cgi-bin/work <<END
        #!/bin/sh
        code=200; [ $FAILING = 0 ] || [ \$(( (\$(wc -l < ../codes) + 1) % $FAILING )) != 0 ] || code=500
        echo \$code >> ../codes; printf 'Status: %s Done\r\n\r\n{{ .Values.version }}\n' \$code
        END
        cat > cgi-bin/metrics <<'END'
        #!/bin/sh
        printf 'Content-Type: text/plain\r\n\r\n'
        for code in 200 500; do echo "requests_total{code=\"$code\"} $(grep -c $code ../codes)"; done
        END
        chmod +x cgi-bin/*; echo serving; httpd -f -p 8080 &
        if [ $CRASH_AFTER != 0 ] && mkdir crashed; then sleep $CRASH_AFTER; exit 1; fi
        wait
{{- end }}

{{- define "task" -}}
{{ include "placement" .root }}
restartPolicy: Never
containers:
  - name: main
    image: busybox:1.35
    env: [{name: VERDICT, value: {{ .verdict }}}, {name: LOG, value: "it is a {{ .verdict }}"}]
    command: [sh, -ec, '{{ .script }}; [ $VERDICT = pass ]']
{{- end }}
