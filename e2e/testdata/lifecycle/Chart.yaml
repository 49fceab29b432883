apiVersion: v2
name: lifecycle
description: Every hook event and delete policy, crds/, subcharts, and resources that an upgrade drops.
version: 1.0.0
dependencies:
  - {name: sub, version: 1.0.0}
  - {name: "off", version: 1.0.0, condition: off.enabled}
