# @package _global_
env:
  name: pettingzoo
  id: null        # package.module, which defines parallel_env(), and perhaps neighbours(env, agent)
  options: null   # the arguments of parallel_env, for example {map_size: 30}

default_budget: {minutes: 2}
worlds: 8
network:
  convolutions: auto
self_play:
  shared: false   # a network for each kind of agent
