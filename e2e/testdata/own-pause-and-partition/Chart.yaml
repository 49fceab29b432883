apiVersion: v2
name: own-pause-and-partition
description: The chart itself pauses a Deployment and partitions a StatefulSet.
version: 1.0.0
