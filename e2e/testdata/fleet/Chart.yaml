apiVersion: v2
name: fleet
description: Any number of web servers, tests and hooks, all given in the values.
version: 1.0.0
