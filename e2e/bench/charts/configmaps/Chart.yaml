apiVersion: v2
name: configmaps
description: 2,000 ConfigMaps, which all change with the version.
version: 1.0.0
