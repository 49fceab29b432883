image: postgres:15
password: ""
maxConnections: 50
storage: 1Gi
