# .github/workflows/deploy.yml
name: Deploy

on:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write
  statuses: write

concurrency:
  group: production
  cancel-in-progress: false

jobs:
  deploy:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5

      # This takes the place of:
      #   helm upgrade --install shop deploy/chart --namespace prod --create-namespace \
      #     -f deploy/common.yaml -f deploy/prod.yaml --set-string image.tag="$GITHUB_SHA" \
      #     --atomic --wait --timeout 10m
      #   helm test shop --namespace prod || helm rollback shop --namespace prod --wait
      - uses: progressive-helm/progressive-helm@v1
        with:
          release: shop
          chart: deploy/chart
          namespace: prod
          create-namespace: true
          value-files: |
            deploy/common.yaml
            deploy/prod.yaml
          set-string: image.tag=${{ github.sha }}
          timeout: 10m
          kubeconfig: ${{ secrets.KUBECONFIG }}
