reuse: 1.0
mirror: {alpha: 1.0}
