# Every ConfigMap and Secret has the answer. A new version gives web new pods.
answer: good
version: v1
