version: v1
colour: blue
verdict: pass      # of the test: pass, fail or hang
migration: 0       # how many seconds the hook takes
