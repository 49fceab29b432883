answer: good
checksum: true
replicas: 3
server: false   # a webhook that always passes, for a Service that selects app=prom
