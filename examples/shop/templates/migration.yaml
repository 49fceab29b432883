# It follows the database without saying so: a chart follows its subcharts.
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migration
  annotations:
    helm.sh/resource-group: migration
    progressive-helm.io/recreate: "true"
spec:
  backoffLimit: 0
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: psql
          image: {{ .Values.db.image }}
          command: [psql, --set=ON_ERROR_STOP=1, --command, {{ quote .Values.migration }}]
          env: {{- include "shop.database" . | nindent 12 }}
