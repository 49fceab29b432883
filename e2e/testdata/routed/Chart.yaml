apiVersion: v2
name: routed
description: A web server behind an HTTPRoute, which answers with its version.
version: 1.0.0
