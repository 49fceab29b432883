# For `helm plugin install`. Helm 3 and Helm 4 both read this form.
name: progressive
version: 0.0.0
usage: upgrade a release in tested steps, and roll back early
description: |-
  progressive-helm upgrades a release a few pods at a time. It runs the chart's own
  tests against the first new pod, and rolls back before the others are touched.

  See `helm progressive help`.
command: $HELM_PLUGIN_DIR/bin/progressive-helm
hooks:
  install: '"$HELM_PLUGIN_DIR/hack/install" "$HELM_PLUGIN_DIR/bin"'
  update: '"$HELM_PLUGIN_DIR/hack/install" "$HELM_PLUGIN_DIR/bin"'
