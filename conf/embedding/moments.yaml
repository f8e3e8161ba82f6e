# Monomials by degree; on a line, size 2 is the mean and the variance.
name: moments
size: 2
