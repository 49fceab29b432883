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
    name: Lint, and test on Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        kubernetes: [v1.34.3, v1.37.0] # the oldest and the newest that the README claims
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0 # a test builds the previous release from the history
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          check-latest: true
      - run: .ci/run
        env:
          KIND_NODE_IMAGE: kindest/node:${{ matrix.kubernetes }}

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
          go-version: 1.26.x
          check-latest: true

      - name: Plan in the container
        uses: ./
        with:
          command: plan
          release: shop
          chart: examples/shop
          offline: true

      - name: Start a cluster
        run: '"$(hack/tool kind)" create cluster --image kindest/node:v1.37.0 --wait 5m'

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
