# .github/workflows/production.yml
# In the repository's settings, give the environment "approval" its required reviewers.
name: Production

on:
  push:
    branches: [main]

permissions:
  contents: read
  pull-requests: write
  statuses: write

jobs:
  begin:
    name: Deploy to 10%
    runs-on: ubuntu-latest
    # On this job alone: a group around the approval would keep a fix waiting behind it.
    concurrency: {group: production, cancel-in-progress: false}
    outputs:
      outcome: ${{ steps.deploy.outputs.outcome }}
      revision: ${{ steps.deploy.outputs.revision }}
    steps:
      - uses: actions/checkout@v5
      - id: deploy
        uses: progressive-helm/progressive-helm@v1
        with:
          release: shop
          namespace: prod
          chart: deploy/chart
          value-files: deploy/prod.yaml
          set-string: image.tag=${{ github.sha }}
          kubeconfig: ${{ secrets.KUBECONFIG }}
          steps: preview, 10%, pause
          supersede: true # a newer commit takes the place of one that is still waiting
          lock-timeout: 15m # for an earlier commit's promotion

  approve:
    name: Wait for a reviewer
    needs: begin
    # A first install, or a change with no new pods, has no pause.
    if: needs.begin.outputs.outcome == 'paused'
    runs-on: ubuntu-latest
    environment: approval
    steps:
      - run: echo Approved

  end:
    name: Promote or abort
    needs: [begin, approve]
    # Also if the review is rejected, runs out or is cancelled.
    if: always() && needs.begin.outputs.outcome == 'paused'
    runs-on: ubuntu-latest
    steps:
      - uses: progressive-helm/progressive-helm@v1
        with:
          command: ${{ needs.approve.result == 'success' && 'promote' || 'abort' }}
          release: shop
          namespace: prod
          revision: ${{ needs.begin.outputs.revision }} # so that an old answer cannot touch a newer rollout
          kubeconfig: ${{ secrets.KUBECONFIG }}
