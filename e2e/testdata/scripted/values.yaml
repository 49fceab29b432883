version: v1
replicas: 4
scheduler: default-scheduler   # or fake-kubelet, which no node serves
verdict: pass                  # pass, fail or hang
log: ""                        # what the test prints last
noise: 0                       # how many lines of 1 kB it prints before that
annotations: {}                # on the web server
