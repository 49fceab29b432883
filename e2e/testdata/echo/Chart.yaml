apiVersion: v2
name: echo
description: Writes its values into a ConfigMap.
version: 1.0.0
