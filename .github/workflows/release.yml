# A release's action.yml names the image by its digest, so the image must exist before the
# tag does. That is why this is started by hand, and not by a tag.
name: Release

on:
  workflow_dispatch:
    inputs:
      version:
        description: The version, such as v1.2.3
        required: true

concurrency: release

permissions:
  contents: read

jobs:
  ci:
    uses: ./.github/workflows/ci.yml
    permissions:
      contents: read
      pull-requests: write
      statuses: write

  release:
    needs: ci
    runs-on: ubuntu-latest
    timeout-minutes: 60
    permissions:
      contents: write
      packages: write
    env:
      VERSION: ${{ inputs.version }}
      IMAGE: ${{ vars.IMAGE }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: 1.26.x
          check-latest: true
      - uses: docker/setup-buildx-action@v3

      - name: Check the request
        run: |
          refuse() { echo "::error::$1"; exit 1; }
          [[ $GITHUB_REF == refs/heads/main ]] || refuse "release from main"
          [[ $VERSION =~ ^v1\.[0-9]+\.[0-9]+$ ]] || refuse "the version must look like v1.2.3"
          [[ -z $(git ls-remote --tags origin "$VERSION") ]] || refuse "$VERSION has been released already"
          [[ -n $IMAGE ]] || refuse "set the repository variable IMAGE to the image's name, with its registry"

      - name: Build the archives
        run: hack/archives dist "$VERSION"

      - name: Publish the image
        env:
          TOKEN: ${{ github.token }}
        run: |
          docker login "${IMAGE%%/*}" --username "$GITHUB_ACTOR" --password-stdin <<<"$TOKEN"
          docker buildx build --push --platform linux/amd64,linux/arm64 --build-arg "VERSION=$VERSION" --tag "$IMAGE:${VERSION#v}" \
            --label "org.opencontainers.image.source=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --metadata-file dist/image.json .
          echo "PINNED=$IMAGE@$(jq -r '."containerimage.digest"' dist/image.json)" >>"$GITHUB_ENV"

      - name: See that it runs with no login, as a runner will have none
        run: |
          DOCKER_CONFIG=$(mktemp -d)
          export DOCKER_CONFIG
          if ! docker pull "$PINNED"; then
            echo "::error::$IMAGE cannot be pulled without a login. A new package is private: make it public in its settings, and run this workflow again. Nothing has been tagged."
            exit 1
          fi
          docker run --rm "$PINNED" version | grep -F "$VERSION"

      - name: Tag a commit that pins them, beside main
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          hack/pin "$VERSION" "$PINNED" dist/checksums.txt "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY/releases/download/$VERSION"
          git add .release action.yml plugin.yaml
          git -c user.name='github-actions[bot]' -c user.email='41898282+github-actions[bot]@users.noreply.github.com' commit --message "Release $VERSION"
          # The tag comes once the archives are up, so that a run which fails before it can be repeated.
          gh release delete "$VERSION" --yes 2>/dev/null || true
          gh release create "$VERSION" dist/*.tar.gz dist/checksums.txt --draft --generate-notes --notes "Image: \`$PINNED\`"
          git push origin "HEAD:refs/tags/$VERSION"
          gh release edit "$VERSION" --draft=false --verify-tag

      - name: Move v1, now that all it needs is there
        run: |
          docker buildx imagetools create --tag "$IMAGE:1" "$PINNED"
          git push --force origin HEAD:refs/tags/v1
