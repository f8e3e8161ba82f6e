# @package _global_
env:
  name: pettingzoo
  id: null        # package.module, which defines parallel_env(), and perhaps neighbours(env, agent)
  options: null   # the arguments of parallel_env, for example {map_size: 30}
  joint_actions: 64  # an action's parts are chosen as one if they have at most so many combinations
  channels: auto     # of an image: first or last; or few_first, which is first only for up to 4 and over 16 x 16
  kind_order: name   # or listed, as in possible_agents

default_budget: {minutes: 2}
network:
  convolutions: auto
self_play:
  shared: false   # a network for each kind of agent
