version: v1
kind: Deployment
# The status of /buy, which no test or comparison asks for.
buy: 200
rule: shop
gateway: {namespace: default, name: public}
