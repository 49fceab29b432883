apiVersion: v2
name: postgres
description: One PostgreSQL server. It knows nothing of order.
version: 1.0.0
