# The population itself: rewards come straight from the game, and a master policy sees every share.
name: identity
