"""From what the user asked for to a whole config: a new run's, or that of the run which goes on."""

from pathlib import Path
from typing import Any, NamedTuple

import mfrl.envs
from mfrl.core.composition import Request, lookup
from mfrl.core.errors import InputError
from mfrl.core.machine import choose_device
from mfrl.core.parts import Origin, edited, require_parts
from mfrl.core.settings import flatten, parse
from mfrl.learners.base import LEARNERS
from mfrl.models.mean_fields import MEAN_FIELDS
from mfrl.models.networks import NETWORKS
from mfrl.players.policy import load_policy
from mfrl.players.roster import names_code
from mfrl.runs.directory import CHECKPOINT, CONFIG, POLICY, fresh_path, read_config, read_summary
from mfrl.training.config import PYTHON_OBJECT, Budget, TrainConfig
from mfrl.training.defaults import LEFT_TO_THE_MACHINE, resolve_defaults
from mfrl.training.opponents import POOL_KEYS
from mfrl.training.origins import origins, with_edits

OF_RESUMING = ("resume", "accept_edits")
NOT_SAVED = (*OF_RESUMING, "default_mean_field")
FREE_ON_RESUME = ("checkpoint_seconds", "report_seconds", "snapshots", "plugins")
USUAL_PAST_SHARE = 0.25
IN_THE_WEIGHTS = ("algo.mean_field", "algo.critic", "algo.field_in_actor", "algo.normalise", "network")


class AlreadyFinishedError(InputError):
    pass


class Plan(NamedTuple):
    config: TrainConfig
    resumes: bool


def plan(request: Request) -> Plan:
    if resume := request.values["resume"]:
        changes = {key: value for key, value in request.typed.items() if key not in OF_RESUMING}
        return _resumed(Path(str(resume)).expanduser(), changes, request)
    config = _new(request)
    directory = Path(config.run_dir).expanduser()
    # A job that was pre-empted is given its command again.
    if (
        (directory / CONFIG).exists()
        and not (request.objects or request.players)
        and _is_same_job(config, read_config(directory))
    ):
        if not read_summary(directory).get("finished"):
            changes = {key: getattr(config, key) for key in FREE_ON_RESUME} | {"env.id": config.env.get("id")}
            changes |= {"opponents": config.opponents, "self_play.rivals": config.self_play.rivals}
            changes |= {key: value for key in LEFT_TO_THE_MACHINE if (value := getattr(config, key)) is not None}
            return _resumed(directory, changes, request)
        for _, now in edited((parse(Origin, part) for part in read_config(directory)["parts"]), config.parts):
            raise InputError(f"{directory} holds a finished run, from before {now} was edited: choose another run_dir")
        raise AlreadyFinishedError(
            f"{directory} already holds a run, this very one, and it is finished: choose another run_dir"
        )
    config, unused = resolve_defaults(config)
    request.refuse(unused | ({} if request.chose("run_dir") else {"accept_edits": "no run is resumed"}))
    return Plan(config, resumes=False)


def _new(request: Request) -> TrainConfig:
    values = {key: value for key, value in request.values.items() if key not in NOT_SAVED}
    for section in ("algo", "algo.mean_field", "network", "self_play", "env"):
        if not isinstance(lookup(values, section), dict):
            raise InputError(f"{section}={lookup(values, section)!r}: it should hold keys")
    inherited = _inherit(values, request) if values["init_from"] else set()

    def was_chosen(key: str) -> bool:
        return request.chose(key) or key in inherited

    environment, settings = mfrl.envs.resolve(values["env"] | request.objects)
    following = environment.algo_defaults(settings).items()
    values["algo"] = values["algo"] | {key: value for key, value in following if not was_chosen(f"algo.{key}")}
    values["algo"] = LEARNERS.own_keys(values["algo"], was_chosen)
    values["algo"] = LEARNERS[values["algo"].get("learner")].fill_defaults(values["algo"], was_chosen)
    values["algo"]["mean_field"] = MEAN_FIELDS.own_keys(values["algo"]["mean_field"], was_chosen)
    values["network"] = NETWORKS.own_keys(values["network"], was_chosen)
    request.refuse({"default_mean_field": "it is for the files in conf/, so set algo.mean_field.kind"})
    if (self_play := values["self_play"])["past_share"] is None:
        wants_a_pool = any(map(request.chose, POOL_KEYS))
        values["self_play"] = self_play | {"past_share": USUAL_PAST_SHARE if wants_a_pool else 0}
    values["env"] = values["env"] | dict.fromkeys(request.objects, PYTHON_OBJECT)
    values["run_dir"] = values["run_dir"] or str(fresh_path())
    config = parse(TrainConfig, values | {"parts": []}).holding(request)
    return config.model_copy(update={"parts": origins(config)})


def _inherit(values: dict[str, Any], request: Request) -> set[str]:
    """Give the keys that shape the weights their values in `init_from`, unless the user chose them. Returns those."""
    saved = load_policy(str(values["init_from"])).description.model_dump(mode="json")
    saved["env"] = saved["trained_in"].get("observation", {})
    if (saved["algo"]["mean_field"]["kind"] == "none") != (values["algo"]["mean_field"]["kind"] == "none"):
        return set()  # a twin must not gain a mean field under its own name
    inherited = set()
    for key in flatten(saved):
        section, _, name = key.rpartition(".")
        shapes_weights = section in IN_THE_WEIGHTS or (
            (key in IN_THE_WEIGHTS or section == "env") and name in values[section]
        )
        if shapes_weights and not request.chose(key):
            lookup(values, section)[name] = lookup(saved, key)
            inherited.add(key)
    return inherited


def _is_same_job(asked: TrainConfig, saved: dict[str, Any]) -> bool:
    """Every key agrees, but for those that were left to the machine."""
    ours, theirs = flatten(asked.model_dump(mode="json")), flatten(saved)
    left_open = {key for key in LEFT_TO_THE_MACHINE if ours[key] in (None, "auto")}
    compared = (ours.keys() | theirs.keys()) - {"run_dir", "parts", *FREE_ON_RESUME, *left_open}
    return all(ours.get(key) == theirs.get(key) for key in compared)


def _resumed(directory: Path, changes: dict[str, Any], request: Request) -> Plan:
    saved, damaged = read_config(directory) | {"run_dir": str(directory)}, f"{directory / CONFIG} is damaged: "
    require_parts(parse(Origin, part, damaged) for part in lookup(saved, "parts") or ())
    before = parse(TrainConfig, saved, damaged)
    # Importing a module runs its code, so a file alone may not ask for that.
    if before.env.get("id") and changes.get("env.id") != before.env["id"]:
        module = before.env["id"]
        raise InputError(f"this run imports {module!r}; if you trust that, resume it with env.id={module}")
    for key, names in (("opponents", before.opponents), ("self_play.rivals", before.self_play.rivals)):
        if any(map(names_code, names)) and key not in changes:
            raise InputError(f"this run imports players; if you trust them, resume it with {key}=[{','.join(names)}]")
    if not (directory / CHECKPOINT).exists() and _has_trained(directory):
        raise InputError(
            f"{directory} has lost its checkpoint, so it cannot go on: start a new run with init_from={directory}"
        )
    saved["plugins"] = []  # the command that is suggested for going on names only those that the user has
    if changes.keys() & Budget.model_fields.keys():
        saved |= Budget().model_dump()
    free = [*Budget.model_fields, *FREE_ON_RESUME]
    if _moves(before.device, str(changes.get("device", "auto"))):
        saved |= dict.fromkeys(LEFT_TO_THE_MACHINE) | {"device": "auto"}
        free += LEFT_TO_THE_MACHINE
    elif before.device != "cpu":  # its checkpoint holds no games, so it can suit another card
        free += LEFT_TO_THE_MACHINE
        saved["workers"] = None
    for key, value in changes.items():
        if key in free:
            saved[key] = value
        elif key == "experiment" or (value != lookup(saved, key) and (key, value) != ("device", "auto")):
            given = key if value is None else f"{key}={value}"
            raise InputError(f"{given} cannot change on resume, only the budget can: start a new run with init_from")
    config = parse(TrainConfig, saved).holding(request)
    config, unused = resolve_defaults(with_edits(config, request.values["accept_edits"] is True))
    for key in unused.keys() & changes.keys() & Budget.model_fields.keys():
        raise InputError(f"{key} has no effect here: {unused[key]}")
    return Plan(config, resumes=True)


def _moves(saved: str, asked: str) -> bool:
    """Whether the run goes on on another kind of device. Left to choose, one that began on the CPU stays there."""
    return (saved, asked) != ("cpu", "auto") and (saved == "cpu") != (choose_device(asked).type == "cpu")


def _has_trained(directory: Path) -> bool:
    has_policy = (directory / POLICY).exists()
    return bool(read_summary(directory)) or (has_policy and load_policy(directory).description.agent_steps != 0)
