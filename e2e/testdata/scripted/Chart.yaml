apiVersion: v2
name: scripted
version: 1.0.0
description: A cache and a web server in two layers, with a test that does as it is told
