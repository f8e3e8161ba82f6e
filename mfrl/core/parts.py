"""Parts register by name, ours in the same way as a user's. Only `import_plugins` ever imports a user's code."""

import hashlib
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Generic, TypeVar

from mfrl.core.errors import InputError, one_line
from mfrl.core.settings import Settings, parse

REGISTRIES: dict[str, "Registry"] = {}


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("mfrl.")


class Part:
    """A base class of parts names its `registry`. A part declares its keys in a nested class, `Settings`."""

    registry: ClassVar["Registry"]
    Settings: ClassVar[type[Any]] = Settings
    registered_name: ClassVar[str] = ""

    @classmethod
    def label(cls) -> str:
        return f"the {cls.registry.role} {vars(cls).get('registered_name', cls.__name__)!r}"

    @classmethod
    def is_built_in(cls) -> bool:
        return is_built_in(cls)

    def check_shape(self, output: Any, *shape: int, what: str = "a tensor") -> None:
        if getattr(output, "shape", None) != shape:
            given = tuple(output.shape) if hasattr(output, "shape") else type(output).__name__
            raise InputError(f"{self.label()} returned {given}, where {what} of shape {shape} was due")


P = TypeVar("P", bound=Part)


class Origin(Settings):
    """Where a user's part came from, as a run records it."""

    role: str
    name: str
    module: str
    digest: str  # of the class's source, so that two ideas with one name are told apart

    @property
    def is_registered(self) -> bool:
        """The part may have been edited, or its file renamed, but a stranger with its name will not do."""
        found = REGISTRIES[self.role].origin(self.name) if self.role in REGISTRIES else None
        return bool(
            found and (found.digest == self.digest or found.module.split(".")[-1] == self.module.split(".")[-1])
        )


def require_parts(parts: Iterable[Origin]) -> None:
    if missing := [part for part in parts if not part.is_registered]:
        needed = " and ".join(f"the {part.role} {part.name!r}" for part in missing)
        modules = ",".join(dict.fromkeys(part.module for part in missing))
        raise InputError(
            f"this run needs {needed}: if you trust that code, add plugins=[{modules}], or in Python import {modules}"
        )


class Registry(Generic[P]):
    def __init__(self, role: str, key: str, *built_in: str) -> None:
        """`key` chooses among the parts. The `built_in` modules are imported only as far as a name needs."""
        self.role, self.key, self._built_in = role, key, built_in
        self._parts: dict[str, type[P]] = {}
        self.users: dict[str, Origin] = {}
        REGISTRIES[role] = self

    def add(self, name: str, part: type[P]) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise InputError(f"{name!r} cannot name a {self.role}: use letters, digits and underscores")
        if missing := sorted(getattr(part, "__abstractmethods__", ())):
            raise InputError(f"the {self.role} {name!r} should define {', '.join(missing)}")
        if not part.__module__.startswith("mfrl."):
            module, earlier = _module_name(part), self.origin(name)
            if name in self and (not earlier or earlier.module != module):  # a notebook may run a cell again
                raise InputError(f"{earlier.module if earlier else 'mfrl'} already has a {self.role} named {name!r}")
            self.users[name] = Origin(role=self.role, name=name, module=module, digest=_digest(part))
        part.registered_name, self._parts[name] = name, part

    def __contains__(self, name: object) -> bool:
        for module in self._built_in:
            if isinstance(name, str) and name not in self._parts:
                import_module(module)
        return isinstance(name, str) and name in self._parts

    def __iter__(self) -> Iterator[str]:
        for module in self._built_in:
            import_module(module)
        return iter(sorted(self._parts))

    def __getitem__(self, name: Any) -> type[P]:
        if name not in self:
            raise InputError(
                f"{self.key}={name}: it should be one of {', '.join(self)}, or be registered by a module in plugins"
            )
        return self._parts[name]

    def origin(self, name: str) -> Origin | None:
        """None for a built-in part."""
        return self.users.get(name)

    def settings(self, values: Any) -> Any:
        """Parse the section of a config that holds `key` and the chosen part's own keys."""
        section, _, selector = self.key.rpartition(".")
        if not isinstance(values, Mapping):
            raise InputError(f"{section}={values!r}: it should hold keys, such as {self.key}")
        part = self[values.get(selector)]
        for key, field in part.Settings.model_fields.items():
            if field.is_required() and key not in values:
                raise InputError(
                    f"{section}.{key} is missing: {part.label()} needs it. Set it, or choose the algo that it builds on"
                )
        for key in sorted(values.keys() - part.Settings.model_fields.keys()):
            if owners := [name for name in self if key in self[name].Settings.model_fields]:
                raise InputError(
                    f"{section}.{key} has no effect on {part.label()}: drop it, or add {self.key}={owners[0]}"
                )
        return parse(part.Settings, values, f"{section}.")

    def own_keys(self, values: Mapping[str, Any], was_chosen: Callable[[str], bool]) -> dict[str, Any]:
        """Of conf/'s values in that section, the part takes only those for which it has a key with no default."""
        section, _, selector = self.key.rpartition(".")
        fields = self[values.get(selector)].Settings.model_fields
        return {
            key: value
            for key, value in values.items()
            if was_chosen(f"{section}.{key}") or (key in fields and fields[key].is_required())
        }


def register(name: str) -> Callable[[type[P]], type[P]]:
    """Decorate a subclass of `MeanField`, `Network`, `Learner`, `Reward`, `Player`, `Worlds` or `Battle`."""

    def add(part: type[P]) -> type[P]:
        if not (isinstance(part, type) and issubclass(part, Part)):
            raise InputError(f"{name!r} should subclass MeanField, Network, Learner, Reward, Player, Worlds or Battle")
        base = [each for each in part.__mro__ if "registry" in vars(each)][-1]
        if not issubclass(part.Settings, vars(base).get("Settings", Settings)):
            raise InputError(f"the Settings of {name!r} should subclass {base.__name__}.Settings")
        part.registry.add(name, part)
        return part

    if not isinstance(name, str):
        raise InputError('give the part a name, as in @mfrl.register("mine")')
    return add


def import_plugins(names: Any) -> None:
    if not isinstance(names, Iterable) or isinstance(names, str):
        raise InputError(f"plugins={names}: it should be a list, as in plugins=[my_module]")
    for name in names:
        import_users_module(str(name), "plugins")


def import_users_module(name: str, key: str) -> ModuleType:
    """`name` is a Python file, or a module that is installed or in the current directory."""
    folder, module = Path.cwd(), name
    if name.endswith(".py"):
        path = Path(name).expanduser().resolve()
        if not path.is_file():
            raise InputError(f"{key}={name}: there is no such file")
        folder, module = path.parent, path.stem
    elif not all(part.isidentifier() for part in name.split(".")):
        raise InputError(f"{key}={name}: it should name a module, as in package.module, or a .py file")
    if str(folder) not in sys.path:  # an installed command does not look there, but `python -m` does
        sys.path.append(str(folder))
    try:
        imported = import_module(module)
    except Exception as error:
        cause = error if isinstance(error, InputError) else f"importing it failed with {one_line(error)}"
        raise InputError(f"{key}={name}: {cause}") from error
    found, own = Path(getattr(imported, "__file__", None) or "").resolve(), folder / f"{module}.py"
    if own.is_file() and found != own.resolve():
        raise InputError(f"{key}={name}: Python has another module named {module}, so rename {own.name}")
    return imported


def _module_name(part: type) -> str:
    """A script goes by the name under which others would import it."""
    script = getattr(sys.modules.get(part.__module__), "__file__", None)
    return Path(script).stem if script and part.__module__ in ("__main__", "__mp_main__") else part.__module__


def _digest(part: type) -> str:
    source = part.__qualname__
    with suppress(OSError, TypeError):  # a class typed at a prompt has no source
        source = inspect.getsource(part)
    return hashlib.sha256(source.encode()).hexdigest()[:16]
