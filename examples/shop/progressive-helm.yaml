# yaml-language-server: $schema=../../docs/progressive-helm.schema.json

# The database is someone else's chart, so its place in the order is given here.
resources:
  - match: {chart: db, kind: StatefulSet}
    annotations: {progressive-helm.io/depends-on: shop/certificate}
