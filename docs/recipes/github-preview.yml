# .github/workflows/preview.yml
name: Preview

on:
  pull_request:
    types: [opened, synchronize, reopened, closed]

permissions:
  contents: read
  pull-requests: write
  statuses: write
  deployments: write

# A newer push waits: a run that is cancelled has to roll back first.
concurrency:
  group: preview-${{ github.event.number }}
  cancel-in-progress: false

jobs:
  plan:
    name: What merging would change in production
    # A fork's pull request gets no secrets.
    if: github.event.action != 'closed' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: progressive-helm/progressive-helm@v1
        with:
          command: plan
          release: shop
          namespace: prod
          chart: deploy/chart
          value-files: deploy/prod.yaml
          set-string: image.tag=${{ github.event.pull_request.head.sha }}
          kubeconfig: ${{ secrets.PROD_READER_KUBECONFIG }}

  preview:
    if: github.event.action != 'closed' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      # Build and push the image here, tagged with the pull request's commit.
      - uses: progressive-helm/progressive-helm@v1
        with:
          release: shop
          namespace: pr-${{ github.event.number }}
          create-namespace: true
          chart: deploy/chart
          values: |
            image:
              tag: "${{ github.event.pull_request.head.sha }}"
            ingress:
              host: pr-${{ github.event.number }}.preview.example.com
          kubeconfig: ${{ secrets.PREVIEW_KUBECONFIG }}
          # The same name on every pull request, so that it can be a required check.
          status-name: preview
          deployment: pr-${{ github.event.number }}

  teardown:
    if: github.event.action == 'closed' && github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    steps:
      - uses: progressive-helm/progressive-helm@v1
        with:
          command: uninstall
          release: shop
          namespace: pr-${{ github.event.number }}
          ignore-not-found: true
          kubeconfig: ${{ secrets.PREVIEW_KUBECONFIG }}
          deployment: pr-${{ github.event.number }}
      - name: Delete the namespace, and the data in it
        env:
          CONFIG: ${{ secrets.PREVIEW_KUBECONFIG }}
          NAMESPACE: pr-${{ github.event.number }}
        run: |
          printenv CONFIG >"$RUNNER_TEMP/kubeconfig"
          kubectl delete namespace "$NAMESPACE" --ignore-not-found --kubeconfig "$RUNNER_TEMP/kubeconfig"
