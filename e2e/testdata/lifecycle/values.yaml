version: v1
legacy: true    # false drops two resources, one of which asks to be kept
failTest: false
"off": {enabled: false}
