version: v1
kind: Deployment
replicas: 10
annotations: {}    # of the web server
worker: false      # a Deployment in a later layer
verdict: pass      # of the test
failing: 0         # every nth request to /cgi-bin/work fails
startupSeconds: 0
crashAfter: 0      # seconds from the start until the web server's first and only crash
fakeKubelet: true
