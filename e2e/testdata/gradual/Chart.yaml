apiVersion: v2
name: gradual
version: 1.0.0
description: A web server of any kind and a worker after it, for soaks, pauses and gates. Its pods can run, or be the fake kubelet's
