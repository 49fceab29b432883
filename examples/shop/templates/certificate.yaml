apiVersion: cert-manager.io/v1
kind: Issuer
metadata:
  name: {{ .Release.Name }}
  annotations:
    helm.sh/resource-group: certificate
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  name: {{ .Release.Name }}
  annotations:
    helm.sh/resource-group: certificate
spec:
  secretName: {{ .Release.Name }}-tls
  dnsNames: [{{ .Release.Name }}.{{ .Release.Namespace }}.svc]
  issuerRef: {name: {{ .Release.Name }}}
