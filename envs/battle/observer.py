"""What learners see of a battle. All of it follows from an army's own observations and choices."""

from typing import Any

import torch
from torch import Tensor

from mfrl.envs.battle.bearings import Bearings
from mfrl.envs.battle.board import DAMAGE_STEPS, VIEW_CELLS, Board, Stencil, VisibleState
from mfrl.envs.battle.egocentric import FRAMES, EgocentricTables
from mfrl.envs.battle.neighbours import FORMS, UNIT, Neighbours, Viewers
from mfrl.envs.battle.numba_kernels import NumbaKernels
from mfrl.envs.battle.scenario import VIEW_RADIUS, VIEW_SIDE
from mfrl.envs.battle.settings import ObservationConfig
from mfrl.envs.battle.tensor_kernels import TensorKernels
from mfrl.envs.battle.views import INDEX_BITS, channel_count
from mfrl.envs.observers import MOST_HITS, Neighbourhood, Observation, Observer, Spec


class BattleObservation(Observation):
    def __init__(
        self, features: Tensor, mask: Tensor, targets: Tensor | None, form: Neighbours, viewers: Viewers
    ) -> None:
        super().__init__(features, mask, targets)
        self.form, self.viewers, self.notes = form, viewers, form.begin(viewers)
        self.places = viewers.seen.cell.view(-1).clone()

    def neighbours(self, rows: Tensor, wave: int = 0) -> Tensor:
        return self.form.read(self.viewers, self.notes, rows, wave)

    def announce(self, rows: Tensor, choices: Tensor) -> None:
        self.form.announce(self.viewers, self.notes, rows, choices)

    def actions(self, choices: Tensor) -> Tensor:
        return self.form.actions(self.viewers.viewer, choices)


class BattleObserver(Observer):
    has_map = True

    def __init__(
        self,
        board: Board,
        kernels: NumbaKernels | TensorKernels,
        config: ObservationConfig,
        neighbourhood: Neighbourhood | None,
        team: Tensor | None = None,
    ) -> None:
        """Only `sum_near` needs each slot's `team`, (N,)."""
        self.team = team
        self.board, self.kernels, self.config, self.neighbourhood = board, kernels, config, neighbourhood
        tables, self.bearings = EgocentricTables(board), Bearings(board, bool(config.landmarks))
        self._heading, self._view, self._targets = tables.heading(), tables.view(config.detail), tables.targets()
        self._available = torch.from_numpy(tables.available).to(board.device)  # (G, choices)
        self._moves, self._damages = len(tables.moves), sorted(set(board.damage.tolist()))
        self._form = FORMS[neighbourhood and neighbourhood.form](tables, kernels, neighbourhood or Neighbourhood())

        shapes: dict[str, Any]
        if config.view == "magent2":
            layers = 1 + 3 * board.groups
            features = VIEW_CELLS * layers + channel_count(board, minimap=True, extra=True) - layers
            self.shows_rewards = bool(config.last_reward)
            shapes = {"features": features, "image": (VIEW_SIDE, VIEW_SIDE, layers)}
        else:
            features = self._view.width + self.bearings.features + len(board.units)
            self._padding = -features % 8  # matrix units want a multiple of 8
            shapes = {"features": features + self._padding, "scale": 1 / UNIT}
        targets = len(tables.attacks) * config.target_hits
        self.spec = Spec(actions=tables.choices, targets=targets, **shapes, **self._form.shapes)

    def observe(self, worlds: Any) -> BattleObservation:
        seen: VisibleState = worlds.visible_state(full_views=self.config.view == "magent2")
        group = seen.group.expand_as(seen.cell).contiguous()
        viewer = group * FRAMES

        def sum_around(stencil: Stencil, value: Tensor) -> Tensor:
            return self.kernels.sum_around(stencil, seen.cell, seen.alive, viewer, group, value)

        if seen.full_views is not None:
            features = self._flattened(seen.full_views, group)
        else:
            sightings = sum_around(self._heading, torch.full_like(group, 127))
            viewer, own = self.kernels.run(self._own, seen.cell, seen.group, seen.health, seen.minimaps, sightings)
            strength = (32.5 + 95 * seen.health).long()  # even the weakest agent stands out from an empty cell
            features = torch.cat([sum_around(self._view, strength), own], 2)

        mask, hits = self._available[seen.group].repeat(len(group), 1, 1), None
        if self.config.mask_attacks or self.config.target_hits:
            health = (seen.health * (self.board.full_health[seen.group] * DAMAGE_STEPS)).round()
            for damage in self._damages:  # a stronger viewer needs fewer hits
                needed = sum_around(self._targets, (health / damage).long().add_(1).clamp_(max=MOST_HITS))
                hits = needed if hits is None else needed.where(self.board.damage[seen.group, None] == damage, hits)
        if self.config.mask_attacks and hits is not None:
            mask[..., self._moves :] &= hits.bool()
        targets = hits if self.config.target_hits else None
        return BattleObservation(features, mask, targets, self._form, Viewers(seen, viewer))

    def _flattened(self, views: Tensor, group: Tensor) -> Tensor:
        """MAgent2's view as an image, and then the features that it repeats in every cell."""
        layers = 1 + 3 * self.board.groups
        own = views[:, :, 0, 0, layers:]
        if not self.config.last_reward:
            own = own.scatter(2, INDEX_BITS + self.board.action_counts[group, None], 0)
        return torch.cat([views[..., :layers].flatten(2), own], 2)

    def _own(
        self, cell: Tensor, group: Tensor, health: Tensor, minimaps: Tensor, sightings: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Each viewer's class (W, N), and what it knows of itself and the armies, int8 (W, N, features)."""
        types = len(self.board.units)
        frame, bearings = self.bearings.read(cell, group // types, minimaps, sightings)
        unit = group % types == torch.arange(1, types, device=group.device)[:, None, None]
        own = [
            bearings,
            3.9 * health[None] - 1.95,
            unit.expand(-1, *cell.shape),
            health.new_zeros(self._padding, *cell.shape),
        ]
        return group * FRAMES + frame, (torch.cat(own) * UNIT).round().to(torch.int8).permute(1, 2, 0).contiguous()

    def sum_near(self, slots: Tensor, places: Tensor, values: Tensor) -> Tensor:
        """A weight falls evenly along each axis, from 1 to 0 just beyond the view."""
        assert self.team is not None
        board, world, device = self.board, slots // len(self.team), slots.device
        sign, maps = 1 - 2 * self.team[slots % len(self.team)], len(values) * (int(world[-1]) + 1)
        # Each step of each world is a channel, and channels come last: convolutions are fastest so.
        channel = world * len(values) + torch.arange(len(values), device=device)[:, None]
        grid = values.new_zeros(len(board.terrain) * maps)
        grid.scatter_add_(0, (places * maps + channel).view(-1), (values * sign).view(-1))
        grid = grid.view(1, board.width, board.width, maps).permute(0, 3, 1, 2)
        tent = 1 - torch.arange(-VIEW_RADIUS, VIEW_RADIUS + 1, device=device).abs() / (VIEW_RADIUS + 1)
        for kernel in (tent[None], tent[:, None]):  # these use up the map's padding
            grid = torch.nn.functional.conv2d(grid, kernel.repeat(maps, 1, 1, 1), groups=maps)
        x, y = board.position(places)
        return grid.permute(0, 2, 3, 1).take((y * board.size + x) * maps + channel) * sign - values

    def unused_keys(self) -> dict[str, str]:
        unused = dict.fromkeys(("env.minimap_mode", "env.extra_features"), "env.view chooses what learners see")
        if self.config.view == "magent2":
            unused |= dict.fromkeys(("env.detail", "env.landmarks"), "it belongs to env.view=compact")
        else:
            unused["env.last_reward"] = "it belongs to env.view=magent2"
        if self.neighbourhood and self.neighbourhood.over == "army":
            unused["algo.mean_field.radius"] = "the mean is over the whole army"
        return unused
