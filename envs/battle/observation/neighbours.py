"""Each form in which a mean field can ask for an agent's neighbours in battle.

A form keeps tables. What it learns during a step goes into `notes`, tensors that the step's observation holds.
"""

from typing import Any

import numpy as np
import torch
from numba.extending import register_jitable
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from mfrl.core.jit import at, leaf, unsigned
from mfrl.envs.battle.kernels.arrays import Array
from mfrl.envs.battle.kernels.numba_kernels import NumbaKernels
from mfrl.envs.battle.kernels.tensor_kernels import TensorKernels
from mfrl.envs.battle.observation.egocentric import FRAMES, HEALTH_LEVELS, UNIT, EgocentricTables, index_in, turned
from mfrl.envs.battle.rules.board import Onlookers, VisibleState, blank_sums
from mfrl.envs.battle.rules.scenario import VIEW_RADIUS, disc
from mfrl.envs.observers import Neighbourhood

STRONGEST = 240  # the claim of the strongest unit's strike: as many as can reach one cell fit in an int16
Notes = dict[str, Array]


class Neighbours:
    """For a model that asks nothing of them."""

    def __init__(self, tables: EgocentricTables, kernels: NumbaKernels | TensorKernels, asked: Neighbourhood) -> None:
        self.tables, self.board, self.kernels, self.asked = tables, tables.board, kernels, asked
        self._action_of = self._table(tables.action_of).flatten(0, 1)  # (classes, choices)
        self.shapes: dict[str, Any] = self.prepare()

    def prepare(self) -> dict[str, Any]:
        """Build the tables, and return this form's fields of the `Spec`."""
        return {}

    def begin(self, seen: VisibleState, agents: Onlookers, heard: Tensor | None) -> Notes:
        """`heard`, bool (W, N), marks those whose announcements arrive. None stands for all."""
        return {}

    def read(self, seen: VisibleState, agents: Onlookers, notes: Notes, rows: Tensor, wave: int) -> Tensor:
        return rows.new_empty(len(rows), 0, dtype=torch.int8)

    def announce(self, agents: Onlookers, notes: Notes, rows: Tensor, choices: Tensor) -> None:
        pass

    def actions(self, viewer: Tensor, choices: Tensor) -> Tensor:
        return self._action_of.take(viewer * self.tables.choices + choices)

    def _table(self, values: ArrayLike) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.board.device)


class KnownActions(Neighbours):
    """Notes each agent's action: the last step's, or -1, until it announces a new one."""

    def begin(self, seen: VisibleState, agents: Onlookers, heard: Tensor | None) -> Notes:
        last = seen.action
        return {"action": torch.full_like(last, -1) if self.asked.this_step else last.clone(), "heard": heard}

    def announce(self, agents: Onlookers, notes: Notes, rows: Tensor, choices: Tensor) -> None:
        actions, heard = self.actions(agents.viewer.take(rows), choices), notes["heard"]
        notes["action"].view(-1)[rows] = actions if heard is None else actions.where(heard.take(rows), -1)
        notes.pop("counts", None)


class Counts(KnownActions):
    def prepare(self) -> dict[str, Any]:
        radius = self.asked.radius if self.asked.over == "neighbours" else VIEW_RADIUS
        self._stencil, types = self.tables.neighbour_counts(radius, self.asked.detailed)
        return {"neighbour_types": tuple(torch.from_numpy(population).float() for population in types)}

    def read(self, seen: VisibleState, agents: Onlookers, notes: Notes, rows: Tensor, wave: int) -> Tensor:
        if "counts" not in notes:
            notes["counts"] = self._count(seen, agents, notes["action"]).flatten(0, 1)
        return notes["counts"].index_select(0, rows)

    def _count(self, seen: VisibleState, agents: Onlookers, action: Tensor) -> Tensor:
        """(W, N, types)."""
        label = seen.group * self.board.actions + action
        if self.asked.detailed:
            label = label * HEALTH_LEVELS + (seen.health > 0.55)  # between the healths that whole hits leave
        if self.asked.over == "neighbours":
            sums = blank_sums(label, self._stencil.width)
            return self.kernels.sum_around(self._stencil, agents, label, torch.ones_like(label), sums)
        columns = self._stencil.columns[:, 0, :-1].long()  # (classes, labels): the same at every offset
        present = seen.alive.float()
        by_label = present.new_zeros(len(label), columns.shape[1]).scatter_add_(1, label, present)
        in_column = (columns[..., None] == torch.arange(self._stencil.width, device=label.device)).float()
        by_class = torch.einsum("wk,ckv->wcv", by_label, in_column)
        world = torch.arange(len(label), device=label.device)[:, None]
        return (by_class[world, agents.viewer] - in_column[agents.viewer, label]) * present[..., None]


class Features(KnownActions):
    """The nearest agents of either army, nearest first, all in the viewer's frame.

    Each has 1, its x and y over the radius, its health, whether it is an enemy, its unit type and its action one-hot.
    An enemy's action cannot be seen.
    """

    def prepare(self) -> dict[str, Any]:
        near = np.array(sorted(disc(self.asked.radius, centre=False), key=lambda offset: np.hypot(*offset)))
        on_map = near[np.stack([index_in(seen, near) for seen in turned(near)])]  # (frames, K, 2)
        self._offsets, self._places = self._table(on_map @ [1, self.board.width]), self._table(near / self.asked.radius)
        self._nearness = torch.arange(len(near), 0, -1, dtype=torch.int16, device=self.board.device)
        self._choice_of = self._table(self.tables.choice_of)
        features = 5 + self.tables.types + self.tables.choices
        return {"neighbour_features": features, "neighbour_scale": 1 / UNIT}

    def begin(self, seen: VisibleState, agents: Onlookers, heard: Tensor | None) -> Notes:
        return super().begin(seen, agents, heard) | {"occupants": self.board.occupants(seen.cell, seen.alive)}

    def read(self, seen: VisibleState, agents: Onlookers, notes: Notes, rows: Tensor, wave: int) -> Tensor:
        types, device = self.tables.types, rows.device
        slots, viewer = len(seen.group), agents.viewer.take(rows)[:, None]
        world, frame = (rows // slots)[:, None], viewer % FRAMES
        here = world * len(self.board.terrain) + seen.cell.take(rows)[:, None]
        around = notes["occupants"].take(here + self._offsets[frame[:, 0]])  # (B, K)
        nearness, place = ((around >= 0) * self._nearness).topk(min(self.asked.most, len(self._nearness)))
        other = around.gather(1, place).long().clamp_(min=0)
        group, action = seen.group[other], notes["action"].take(world * slots + other)
        hostile = group // types != viewer // FRAMES // types
        choice = self._choice_of[group, frame, action].masked_fill_(hostile | (action < 0), -1)
        measures = torch.cat([self._places[place].float(), seen.health.take(world * slots + other)[..., None]], 2)
        flags = [
            hostile[..., None],
            (group % types)[..., None] == torch.arange(types, device=device),
            choice[..., None] == torch.arange(self.tables.choices, device=device),
        ]
        real = (nearness > 0)[..., None].to(torch.int8)
        parts = [real * UNIT, (measures * UNIT).round_().to(torch.int8), torch.cat(flags, 2).to(torch.int8) * UNIT]
        return torch.nn.functional.pad(torch.cat(parts, 2) * real, (0, 0, 0, self.asked.most - place.shape[1]))


class Intentions(Neighbours):
    """For each of an agent's own choices, what its allies have already claimed of the cell that it aims at.

    For an attack, that is the hits promised. For a move, an ally adds 1 where it will stand, and takes 1 from a cell
    that it leaves. The claims lie on two maps for each army, one for standing and one for strikes.
    """

    def prepare(self) -> dict[str, Any]:
        board, tables, cells = self.board, self.tables, len(self.board.terrain)
        group = torch.arange(board.groups, device=board.device).repeat_interleave(FRAMES)[:, None]  # (classes, 1)
        available = self._table(tables.available)[group[:, 0]]  # (classes, choices), as are the tables below
        reach, attacks = board.reach[group, self._action_of], board.is_attack[group, self._action_of]
        strength = torch.where(attacks, (STRONGEST * board.damage[group] // board.damage.max()).clamp(min=1), 1)
        self._army_maps, native = board.army[group[:, 0]] * 2 * cells, self.kernels.arrays.native
        aims, moves = reach + cells * attacks, ~attacks & (reach != 0)
        self._aims, self._per_claim = native(aims), native(available / strength)
        self._claim_type = torch.int16 if self.kernels.one_by_one else torch.int32  # which a GPU adds atomically
        # A choice makes two claims: on the cell that it aims at, and on the agent's own.
        claimed = torch.stack([aims, torch.zeros_like(reach)], 2)
        amounts = torch.stack([strength * (reach != 0), torch.where(moves, -1, 1)], 2).to(self._claim_type)
        # One more class, which claims nothing, is for those who are not heard.
        self._claimed, self._amounts = (native(torch.cat([each, each[:1] * 0])) for each in (claimed, amounts))
        self._both, self._choices = (torch.arange(count, device=board.device) for count in (2, tables.choices))
        return {"neighbour_types": (torch.eye(tables.choices),), "aimed": True}

    def begin(self, seen: VisibleState, agents: Onlookers, heard: Tensor | None) -> Notes:
        cell, size = seen.cell, 4 * len(self.board.terrain)
        first = torch.arange(len(cell), device=cell.device)[:, None] * size
        here = first + self._army_maps.take(agents.viewer) + cell
        speaker = agents.viewer.where(seen.alive if heard is None else seen.alive & heard, len(self._aims))
        notes = {"here": here, "viewer": agents.viewer, "speaker": speaker}
        notes["claims"] = cell.new_zeros(len(cell) * size, dtype=self._claim_type)
        return {name: self.kernels.arrays.native(each.view(-1)) for name, each in notes.items()}

    def read(self, seen: VisibleState, agents: Onlookers, notes: Notes, rows: Tensor, wave: int) -> Tensor:
        given = notes["viewer"], notes["here"], notes["claims"], self._aims, self._per_claim
        if isinstance(self.kernels, NumbaKernels):
            out = np.full((rows.shape[0], self.tables.choices + 1), wave, np.int8)
            _each_claim(rows.numpy(), *given, out)
            return torch.from_numpy(out)
        return torch.constant_pad_nd(_all_claims(rows, self._choices, *given), (0, 1), wave)

    def announce(self, agents: Onlookers, notes: Notes, rows: Tensor, choices: Tensor) -> None:
        given = notes["speaker"], notes["here"], self._claimed, self._amounts
        if isinstance(self.kernels, NumbaKernels):
            _each_stake(rows.numpy(), choices.numpy(), *given, notes["claims"])
        else:
            cells, amounts = _stake(rows[:, None], choices[:, None], self._both, *given)
            notes["claims"].index_add_(0, cells.view(-1), amounts.view(-1))


@register_jitable
def _stake(
    slot: Array, choice: Array, which: Array, speaker: Array, here: Array, claimed: Array, amounts: Array
) -> tuple[Array, Array]:
    """Where one of a choice's two claims lies, and its amount."""
    own = speaker[slot]
    return here[slot] + claimed[own, choice, which], amounts[own, choice, which]


@leaf
def _each_stake(
    slots: NDArray, choices: NDArray, speaker: NDArray, here: NDArray, claimed: NDArray, amounts: NDArray,
    claims: NDArray,
) -> None:  # fmt: skip
    for row in range(len(slots)):
        for which in range(2):
            cell, amount = _stake(slots[row], choices[row], which, speaker, here, claimed, amounts)
            claims[cell] += amount


@register_jitable
def _claims(own: Array, here: Array, choice: Array, claims: Array, aims: Array, unit: Array) -> Array:
    """For one choice of one agent, or for tensors of them."""
    return claims[unsigned(here + aims[own, choice])] * unit[own, choice]


def _all_claims(slots: Tensor, choices: Tensor, viewer: Tensor, here: Tensor, *tables: Tensor) -> Tensor:
    return _claims(viewer[slots, None], here[slots, None], choices, *tables).round_().clamp_(max=127).to(torch.int8)


@leaf
def _each_claim(
    slots: NDArray, viewer: NDArray, here: NDArray, claims: NDArray, aims: NDArray, unit: NDArray, out: NDArray
) -> None:
    for row in range(len(slots)):
        own, place = at(viewer[slots[row]]), here[slots[row]]
        for choice in range(aims.shape[1]):
            out[row, choice] = min(np.int32(np.rint(_claims(own, place, at(choice), claims, aims, unit))), 127)


FORMS: dict[Any, type[Neighbours]] = {
    None: Neighbours,
    "counts": Counts,
    "features": Features,
    "intentions": Intentions,
}
