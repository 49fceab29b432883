version: v1

# workloads:
#   NAME:
#     kind: Deployment   # the default
#     replicas: 2        # the default
#     annotations: {}
#     spec: {}           # added to the workload's spec
#     podSpec: {}        # added to the pod's spec
#     container: {}      # added to the container
#     service: {}        # replaces the Service's ports
#     group: NAME        # join a Service that selects this group, and have none
#     grace: 1           # the default
#     before: ""         # shell, run before the server starts
#     probe: true        # the default
workloads: {}

# tests, hooks:
#   NAME: {script: "", image: busybox:1.35, annotations: {}}
# A script can call `expect HOST`, which passes if 10 requests all reach this version.
tests: {}
hooks: {}

# Any other objects.
extra: []
