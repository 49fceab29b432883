# The smallest role for every command, in one namespace. Bind it to the pipeline's service account.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: progressive-helm
rules:
  # The chart's own kinds, with its hooks and tests. Change these two to fit.
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list, watch, create, patch, delete]

  # Helm's records, and the journal.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update, delete]
  # The lock.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, patch, delete]
  # The preview pod, tests, and the Services that steer them.
  - apiGroups: [""]
    resources: [pods, services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch]
  # Requests to new and old pods.
  - apiGroups: [""]
    resources: [pods/portforward]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [pods/proxy]
    verbs: [get]
  # Which pods are new. A DaemonSet needs controllerrevisions in the same way, without patch.
  - apiGroups: [apps]
    resources: [replicasets]
    verbs: [list, watch, patch]
  # Why something has failed.
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch]
  # What bears on the steps from outside the release.
  - apiGroups: ["", autoscaling, networking.k8s.io]
    resources: [resourcequotas, horizontalpodautoscalers, networkpolicies, ingresses]
    verbs: [list]
  # What else may put a preview pod behind a load balancer.
  - apiGroups: [gateway.networking.k8s.io, elbv2.k8s.aws, eks.amazonaws.com]
    resources: [httproutes, grpcroutes, tlsroutes, tcproutes, udproutes, targetgroupbindings]
    verbs: [list]
