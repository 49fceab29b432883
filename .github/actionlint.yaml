paths:
  .github/workflows/ci.yml:
    ignore:
      # It looks for the post step's program in the checkout, but that is in the image.
      - 'file "/usr/local/bin/progressive-helm-post" does not exist'
