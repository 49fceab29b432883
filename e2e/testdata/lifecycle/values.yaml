version: v1
legacy: true    # false drops a resource and adds another
kept: true      # false drops a resource that asks to be kept
failTest: false
"off": {enabled: false}
