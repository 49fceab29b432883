apiVersion: v2
name: chaos
version: 1.0.0
description: A database and a web server in two layers, for the fake kubelet. Each version adds and drops objects
