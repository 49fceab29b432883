# .github/workflows/production.yml
name: Production

on:
  push:
    branches: [main]

permissions:
  contents: read
  id-token: write # for the login to AWS
  pull-requests: write # the verdict goes to the pull request that was merged
  statuses: write

concurrency:
  group: production
  cancel-in-progress: false

jobs:
  deploy:
    runs-on: ubuntu-latest
    environment:
      name: production
      url: ${{ steps.deploy.outputs.url }}
    steps:
      - uses: actions/checkout@v5
      - uses: aws-actions/configure-aws-credentials@v5
        with:
          role-to-assume: ${{ vars.DEPLOY_ROLE }}
          aws-region: eu-west-1
          # Longer than the deadline below, as a rollback needs the credentials too.
          role-duration-seconds: 3600
      # The container sees RUNNER_TEMP, but not ~/.kube.
      - run: aws eks update-kubeconfig --name production --kubeconfig "$RUNNER_TEMP/kubeconfig"

      - id: deploy
        uses: progressive-helm/progressive-helm@v1
        with:
          kubeconfig: ${{ runner.temp }}/kubeconfig
          release: shop
          namespace: prod
          chart: deploy/chart
          value-files: deploy/prod.yaml
          set-string: image.tag=${{ github.sha }}
          secret-values: |
            database:
              password: ${{ toJSON(secrets.DATABASE_PASSWORD) }}
          steps: preview, 1, 2m, 25%
          require-tests: true
          deadline: 30m
