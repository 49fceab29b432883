apiVersion: v1
kind: Pod
metadata:
  name: check
  annotations: {helm.sh/hook: test, helm.sh/hook-delete-policy: "hook-succeeded,hook-failed"}
spec:
  restartPolicy: Never
  containers:
    - name: test
      image: busybox:1.35
      # Each of the server's sources must agree with the test's own.
      command: [sh, -xc, '[ $WANT != bad ] && [ $(timeout 5 wget -qO- web:8080 | grep -cx $WANT) = 8 ]']
      env: [{name: WANT, valueFrom: {secretKeyRef: {name: one, key: SECRET_one}}}]
