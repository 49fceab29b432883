name: CI

on:
  pull_request:
  merge_group:
  push:
    branches: [main]
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    name: Lint, and test on kind
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y --no-install-recommends prometheus
      - run: .ci/run
        env:
          E2E_CLUSTER: kind

  action:
    name: Use the action
    runs-on: ubuntu-latest
    timeout-minutes: 25
    permissions:
      contents: read
      pull-requests: write
      statuses: write
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version-file: go.mod

      - name: Plan in the container
        uses: ./
        with:
          command: plan
          release: shop
          chart: examples/shop
          offline: true

      - run: go run sigs.k8s.io/kind@v0.33.0 create cluster --wait 5m

      - name: Deploy a good release on the host
        uses: ./host
        with:
          release: web
          chart: examples/web

      - name: Deploy a bad one
        id: bad
        continue-on-error: true
        uses: ./host
        with:
          release: web
          chart: examples/web
          values: "{version: v2, fault: wrong-answer}"
          status: false # it is meant to fail

      - name: See that it was rolled back
        env:
          RESULT: ${{ steps.bad.outputs.outcome }} ${{ steps.bad.outputs.cause }}
        run: |
          test "$RESULT" = "rolled-back test-failed"
          test "$(kubectl get pods --selector app=web-web --output jsonpath='{..labels.version}')" = "v1 v1 v1 v1"
