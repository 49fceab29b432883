apiVersion: v2
name: config-sources
version: 1.0.0
