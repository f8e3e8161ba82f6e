# The population itself: rewards come straight from the game.
name: identity
