# The seconds that each layer of a branch takes to start.
branches:
  left: [14, 2]
  right: [2, 14]
