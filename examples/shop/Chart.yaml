apiVersion: v2
name: shop
description: An application that needs a certificate, and a database that has been migrated
version: 1.0.0
dependencies:
  - {name: postgres, alias: db, version: 1.0.0}
