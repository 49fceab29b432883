apiVersion: v2
name: many
version: 1.0.0
description: Ten resources for each of a number of small apps.
