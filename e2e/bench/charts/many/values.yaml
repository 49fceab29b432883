apps: 10
