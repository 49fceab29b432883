apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{{ toJson .Values.gateway }}]
  hostnames: [{{ .Release.Namespace }}.example.com]
  rules:
    - name: {{ .Values.rule }}
      filters:
        - type: ResponseHeaderModifier
          responseHeaderModifier: {set: [{name: X-Filtered, value: "true"}]}
      backendRefs: [{name: web, port: 80}]
