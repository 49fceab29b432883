apiVersion: v2
name: branches
version: 1.0.0
description: Branches of layers that need nothing of each other.
