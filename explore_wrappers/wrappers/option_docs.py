"""Builds the docstring of a named wrapper from the docstrings and defaults of its bonus."""

import inspect
import re
import textwrap

from explore_wrappers.bonuses import BONUSES, Bonus, find_bonus
from explore_wrappers.intrinsic import IntrinsicReward, get_bonus_options, get_default_coef

WRAPPER_ARGS = ("    env: The env to wrap.", "    monitor=False: Add SB3's Monitor inside, unless `env` has one.")


class BonusDocstring:
    """A `__doc__` descriptor. It is lazy because importing a neural bonus imports torch."""

    def __init__(self, summary: str, bonus_name: str) -> None:
        self._summary, self._bonus_name = summary, bonus_name

    def __get__(self, instance: object, owner: type | None = None) -> str:
        method = find_bonus(self._bonus_name)
        options = format_options(method)
        sections = [self._summary, "\n".join(["Args:", *WRAPPER_ARGS, *options])]
        references = _read_section(method, "References")
        for name in BONUSES:
            if name.startswith(prefix := f"{self._bonus_name}_"):
                variant_options = [line for line in format_options(find_bonus(name)) if line not in options]
                sections.append(f'Args with variant="{name.removeprefix(prefix)}":\n' + "\n".join(variant_options))
                references += _read_section(find_bonus(name), "References")
        return "\n\n".join([*sections, "References:\n" + "\n".join(map(_indent, dict.fromkeys(references)))])


def format_options(method: type[Bonus]) -> list[str]:
    """Return an `Args:` entry for each option of `method`, with its default."""
    descriptions: dict[str, str] = {}
    for cls in (IntrinsicReward, *reversed(method.__mro__)):
        descriptions |= (entry.partition(": ")[::2] for entry in _read_section(cls, "Args"))
    defaults = {name: repr(parameter.default) for name, parameter in get_bonus_options(method).items()}
    defaults |= {"coef": repr(get_default_coef(method)), "normalize": repr(method.default_normalize)}
    defaults |= {"seed": "None", "frame_stack": "<detected>"}
    return [_indent(f"{name}={default}: {descriptions[name]}") for name, default in defaults.items()]


def _read_section(cls: type, title: str) -> list[str]:
    """Return the entries of a Google-style section, each on one line."""
    section = re.search(rf"^{title}:\n((?: .*\n?)+)", inspect.cleandoc(cls.__doc__ or ""), re.MULTILINE)
    return re.sub(r"\n +", " ", textwrap.dedent(section[1])).splitlines() if section else []


def _indent(entry: str) -> str:
    return textwrap.fill(entry, 110, initial_indent=" " * 4, subsequent_indent=" " * 8)
