reuse: 1.0
mirror: {alpha: 4.0}
