# .github/workflows/clusters.yml
# Each cluster is an environment of the repository, with its own KUBECONFIG secret, and any reviewers or wait timer.
name: Clusters

on:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write
  statuses: write

concurrency:
  group: clusters
  cancel-in-progress: false

jobs:
  canary:
    runs-on: ubuntu-latest
    environment: canary
    steps:
      - uses: actions/checkout@v5
      - uses: progressive-helm/progressive-helm@v1
        with:
          release: shop
          namespace: prod
          chart: deploy/chart
          value-files: deploy/canary.yaml
          set-string: image.tag=${{ github.sha }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
          cluster-name: canary
          steps: preview, 10%, 10m

  # A wave starts only if every cluster of the wave before has deployed. For one more, copy this job.
  regions:
    needs: canary
    strategy:
      fail-fast: true # a failure cancels the other clusters, and the post step rolls back each that is under way
      max-parallel: 2
      matrix:
        cluster: [eu-west, eu-north, us-east, us-west]
    runs-on: ubuntu-latest
    environment: ${{ matrix.cluster }}
    steps:
      - uses: actions/checkout@v5
      - uses: progressive-helm/progressive-helm@v1
        with:
          release: shop
          namespace: prod
          chart: deploy/chart
          value-files: deploy/${{ matrix.cluster }}.yaml
          set-string: image.tag=${{ github.sha }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
          cluster-name: ${{ matrix.cluster }} # a status and a comment for each
