"""A digest of a user's code: its functions and classes, those that they use, and the values that they read.

Comments, layout, a file's name and code that is never reached do not count, and neither do libraries.
"""

import ast
import dis
import hashlib
import inspect
import re
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from functools import cache, cached_property, lru_cache, partial
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

LIBRARY_FOLDERS = ("site-packages", "dist-packages")
MUTATORS = {"append", "extend", "add", "update", "setdefault", "pop", "remove", "discard", "clear"}
Code = type | FunctionType | ModuleType
Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def fingerprint(thing: Any, package: str = "") -> str | None:
    """`package` counts as the user's own, even among the libraries. None if `thing` is too deep to read."""
    walk = _Walk(package)
    try:
        whole = walk.describe(thing)
    except RecursionError:
        return None
    return _digest(repr([whole, sorted({text for names, text in walk.facts if not walk.written & names})]).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def is_library(module: str, file: str | None = None) -> bool:
    file = file or getattr(sys.modules.get(module), "__file__", None) or ""
    if module.partition(".")[0] == "mfrl" or any(folder in Path(file).parts for folder in LIBRARY_FOLDERS):
        return True
    return file.startswith(sysconfig.get_path("stdlib")) if file else module in sys.builtin_module_names


class _Walk:
    def __init__(self, package: str) -> None:
        self.package = package
        self.seen: dict[int, tuple[Any, str]] = {}  # with the object, so that its id is not used again
        self.facts: set[tuple[frozenset[str], str]] = set()  # each with the names under which code could change it
        self.written: set[str] = set()  # what the code changes as it runs: counters and caches, and so no settings

    def is_own(self, module: str | None, file: str | None = None) -> bool:
        return (module or "").partition(".")[0] == self.package or not is_library(module or "", file)

    def describe(self, value: Any) -> str:
        """Each object is read once, however many others hold it."""
        if isinstance(value, str | bytes | int | float | complex | None):
            return repr(value)
        if id(value) not in self.seen:
            self.seen[id(value)] = value, "..."  # for what holds itself
            self.seen[id(value)] = value, _digest(self._content(value).encode())
        return self.seen[id(value)][1]

    def _content(self, value: Any) -> str:
        import torch  # late, so that the command line need not wait for it

        describe = self.describe
        match value:
            case type() | FunctionType() | ModuleType():
                return self._named(value)
            case tuple() | list():
                return f"[{','.join(map(describe, value))}]"
            case set() | frozenset():
                return f"{{{','.join(sorted(map(describe, value)))}}}"
            case Mapping():
                return f"{{{','.join(sorted(describe(pair) for pair in value.items()))}}}"
            case torch.Tensor():
                return describe(value.detach().to_dense().cpu().double().numpy())
            case np.ndarray():
                return describe(value.tolist() if value.dtype.hasobject else [value.shape, _digest(value.tobytes())])
            case partial():
                return describe([value.func, value.args, value.keywords])
            case MethodType():
                return describe([value.__func__, value.__self__])
            case property():
                return describe([value.fget, value.fset])
            case cached_property():
                return describe(value.func)
        if inspect.getattr_static(value, "__wrapped__", None):  # a decorator's object
            return describe(value.__wrapped__)
        kind = type(value)
        is_open = (
            self.is_own(kind.__module__) or isinstance(value, torch.nn.Module | SimpleNamespace) or is_dataclass(value)
        )
        if is_open or re.search(r" at 0x|\.\.\.", shown := repr(value)):  # or its text leaves much out
            slots = {name: getattr(value, name, None) for name in getattr(kind, "__slots__", ())}
            return describe([kind, getattr(value, "__dict__", slots)])
        return describe([kind, shown])

    def _named(self, value: Any) -> str:
        """What it holds goes into the facts."""
        is_module = isinstance(value, ModuleType)
        module, name = (value.__name__, "") if is_module else (value.__module__, value.__qualname__)
        is_own = self.is_own(module)
        if isinstance(value, FunctionType):
            self._function(value)
        elif is_own and is_module:
            self._text(_file_text(getattr(value, "__file__", None)))
        elif is_own:
            self._class(value)
        return name if is_own else f"{module}.{name}"

    def _text(self, text: str) -> None:
        self.facts.add((frozenset(), text))

    def _note(self, owner: str, name: str, value: Any, *aliases: str) -> None:
        names = frozenset(() if isinstance(value, Code) else (name, *aliases))
        self.facts.add((names, f"{owner} {name}={self.describe(value)}"))

    def _class(self, kind: type) -> None:
        self._note(kind.__qualname__, "bases", kind.__bases__)
        for name, member in list(vars(kind).items()):
            is_method = isinstance(member, FunctionType) and "annotate" not in name
            if is_method and is_dataclass(kind):  # whose own methods differ between versions of Python
                is_method = bool(_source(member.__code__)) and self.is_own(member.__globals__.get("__name__"))
            if is_method or not name.startswith(("__", "_abc_")):
                self._note(kind.__qualname__, f".{name}", member, f"{kind.__name__}.{name}")

    def _function(self, function: FunctionType) -> None:
        code, name, cells = function.__code__, function.__qualname__, {}
        for variable, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                cells[variable] = cell.cell_contents
        if not self.is_own(function.__globals__.get("__name__"), function.__globals__.get("__file__")):
            for variable, value in cells.items():  # a library's wrapper round something else
                if callable(value):
                    self._note(name, variable, value)
            return
        node = _source(code)
        self._text(f"{name} {ast.unparse(node) if node else _bytecode(code)}")
        self._note(name, "defaults", [function.__defaults__, function.__kwdefaults__])
        scope = function.__globals__ | cells
        for variable, *attributes in _reads(code):
            if variable in scope and not variable.startswith("__"):
                self._note(name, *self._followed(variable, scope[variable], attributes))
        for statement in ast.walk(node) if node else ():
            self.written.update(_writes(statement))
            for file in self._imported(statement, function):
                self._text(_file_text(file))

    def _followed(self, name: str, value: Any, attributes: list[str]) -> tuple[str, Any]:
        """Of a module or of a holder of settings, such as `args.size`, only what is read counts."""
        for attribute in attributes:
            inner = getattr(value, attribute, value) if not isinstance(value, type) else value
            if inner is value or (callable(inner) and not isinstance(value, ModuleType)):
                break
            if isinstance(value, ModuleType) and not (
                self.is_own(value.__name__) or callable(inner) or inner is sys.argv
            ):
                return name, value.__name__
            name, value = f"{name}.{attribute}", inner
        return name, value

    def _imported(self, statement: ast.AST, function: FunctionType) -> Iterator[str]:
        """The user's files that a function imports as it runs. They count whole."""
        names = [each.name for each in statement.names] if isinstance(statement, ast.Import) else []
        if isinstance(statement, ast.ImportFrom):
            whole = "." * statement.level + (statement.module or "")
            names = [whole, *(f"{whole}{'.' * bool(statement.module)}{each.name}" for each in statement.names)]
        for name in names:
            with suppress(ImportError, ValueError):
                found = find_spec(name, function.__globals__.get("__package__"))
                if found and found.has_location and found.origin and self.is_own(found.name, found.origin):
                    yield found.origin


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType) and constant.co_name != "__annotate__":
            yield from _codes(constant)


def _reads(code: CodeType) -> list[list[str]]:
    """The outer variables that it reads, each with the attributes that follow it."""
    chains: list[list[str]] = []
    chain: list[str] = []
    for step in (step for each in _codes(code) for step in dis.get_instructions(each)):
        if step.opname == "LOAD_GLOBAL" or (step.opname == "LOAD_DEREF" and step.argval in code.co_freevars):
            chains.append(chain := [step.argval])
        elif step.opname == "LOAD_ATTR":
            chain.append(step.argval)
        elif step.opname != "EXTENDED_ARG":
            chain = []
    return chains


def _writes(node: ast.AST) -> list[str]:
    """What it changes. An attribute of its own class goes by a dot and its name."""
    match node:
        case ast.Global(names) | ast.Nonlocal(names):
            return names
        case ast.Attribute(owner, _, ast.Store()) if ast.unparse(owner) != "self":
            changed: ast.expr = node
        case ast.Subscript(changed, _, ast.Store()):
            pass
        case ast.Call(ast.Attribute(changed, method)) if method in MUTATORS:
            pass
        case _:
            return []
    return [re.sub(r"^(self\.__class__|type\(self\)|self|cls)(?=\.)", "", ast.unparse(changed))]


@cache  # so that an edit to the file does not count until its code is loaded
def _source(code: CodeType) -> Function | None:
    """Without its docstring. Bytecode would differ between versions of Python."""
    try:
        tree = _parsed("".join(inspect.findsource(code)[0]))
    except (OSError, SyntaxError):
        return None
    spans = [each for each in code.co_positions() if each[2] or each[3]]
    for node in reversed(list(ast.walk(tree))):  # the innermost first
        if isinstance(node, Function) and getattr(node, "name", "<lambda>") == code.co_name:
            first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
            begin, end = (node.lineno, node.col_offset), (node.end_lineno, node.end_col_offset)
            is_around = all(begin <= (line, left) and (last, right) <= end for line, last, left, right in spans)
            if first == code.co_firstlineno and (is_around or not isinstance(node, ast.Lambda)):
                return node
    return None


@lru_cache(maxsize=16)
def _parsed(text: str | bytes) -> ast.Module:
    tree = ast.parse(text)
    for node in ast.walk(tree):
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node) is not None:
            del node.body[0]
    return tree


def _file_text(file: str | None) -> str:
    return ast.unparse(_parsed(Path(file).read_bytes())) if file and file.endswith(".py") else ""


def _bytecode(code: CodeType) -> str:
    """For code that has no source, as when it is piped to Python."""
    steps = (step for each in _codes(code) for step in dis.get_instructions(each))
    return repr([(step.opname, step.argrepr or step.arg) for step in steps if not isinstance(step.argval, CodeType)])
