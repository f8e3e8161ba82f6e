"""Between what users type and what Hydra's grammar takes, and back again for its errors."""

import re

from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.plugins.config_source import ConfigSource
from omegaconf import DictConfig
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException
from yaml import YAMLError

CONFIG_ERRORS = (HydraException, OmegaConfBaseException, YAMLError, UnicodeError)
PATH_KEYS = ("run_dir", "resume", "init_from", "out")


def _package_header(config_text: str) -> dict[str, str | None]:
    found = re.search(r"^\ufeff?#\s*@package\s+(\S+)", config_text, re.MULTILINE)
    return {"package": found[1] if found else None}


# Hydra misses that line behind a comment, a `---` or Windows' byte-order mark, and then misplaces every key.
ConfigSource._get_header_dict = staticmethod(_package_header)  # type: ignore[method-assign]


def quote_paths(argument: str) -> str:
    """Quote paths, since the grammar rejects accents and brackets, and reads `007` as a number."""
    key, _, value = argument.partition("=")
    if key in PATH_KEYS and value != "null":
        return f"{key}={quoted(value)}"
    if key == "players" and re.fullmatch(r"\[[^\[\]'\"]+\]", value):
        return f"players=[{','.join(quoted(name.strip()) for name in value[1:-1].split(','))}]"
    return argument


def quoted(text: str) -> str:
    return text if text.startswith(("'", '"')) else QuotedString(text, Quote.single).with_quotes()


def explain(error: BaseException) -> str:
    """One line that names the key at fault and what is allowed."""
    if isinstance(error, MissingConfigException) and error.options:
        group, _, option = str(error.missing_cfg_file).rpartition("/")
        return f"{group}={option}: it should be one of {', '.join(error.options)}"
    if isinstance(error, OverrideParseException):
        return f"cannot read {error.override!r}: write KEY=VALUE, with quotes round unusual text"
    if isinstance(error, MissingMandatoryValue):
        return f"{error.full_key} needs a value"
    cause = error.__cause__
    unknown = re.match(r"Could not override '(.*?)'", str(error))
    if unknown and isinstance(cause, OmegaConfBaseException) and isinstance(cause.parent_node, DictConfig):
        keys = [str(key) for key in cause.parent_node if key != "hydra"]
        return f"unknown key {unknown[1]}; the keys there are {', '.join(keys)}"
    return " ".join(str(error).split("\n\n")[0].split())
