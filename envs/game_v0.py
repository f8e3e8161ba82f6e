"""`env=game` as a PettingZoo environment."""

from mfrl.envs.game.view import GameEnv
from mfrl.envs.pettingzoo.view import constructors_of

parallel_env, raw_env, env = constructors_of(GameEnv)
