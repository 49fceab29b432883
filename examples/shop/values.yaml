version: v1
replicas: 3
# The page is missing, though the pods get ready.
broken: false

migration: |
  CREATE TABLE IF NOT EXISTS products (name text PRIMARY KEY);
  INSERT INTO products VALUES ('kettle') ON CONFLICT DO NOTHING;

db:
  password: change-this-one
