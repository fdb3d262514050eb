"""A student's way of writing Java: names, layout and habits."""

from dataclasses import dataclass
from math import exp
from random import Random

_NAMES = {
    "total": "total sum amount cost tot price num s runningTotal acc points x out",
    "result": "result res answer ans output value ret r toReturn mode choice y outcome",
    "count": "count counter cnt n c number times tally steps howMany seen run soFar",
    "best": "max best largest biggest top high most m highest maximum record big",
    "gap": "diff difference gap d delta change left remaining dist between net dif",
    "extra": "extra over more rest e excess added bonus other leftover part",
    "limit": "limit lim bound allowed threshold ceiling upper cutoff maxValue",
    "flag": "flag ok valid check isOk good b isValid works test passes yes status",
    "text": "str word label string line temp built phrase w message",
    "list": "arr array copy cells list a table values nums data buffer",
    "item": "val v element item each elem cur entry t thing one",
    "i": "i index idx pos k z loc place",
    "j": "j end next stop p q inner",
}
_PREFIXES = ("my", "the", "new", "curr", "final", "temp")

# Each habit's log-odds for an average student, and their change with a unit of ability.
_HABITS = {
    "spell_out_updates": (-0.3, -0.9),  # x = x + 1
    "compare_to_true": (-0.7, -1.1),  # flag == true
    "branch_to_return_boolean": (0.0, -1.1),  # if (a < b) return true; else return false;
    "nest_conditions": (-1.0, -0.7),  # if (a) if (b)
    "name_the_result": (-1.2, -0.5),  # int result = a + b; return result;
    "declare_first": (-1.4, -0.6),  # int x; x = 0;
    "while_loops": (-1.8, -0.4),
    "else_after_return": (0.2, -0.3),
    "bracket_comparisons": (-1.2, -0.2),  # (a < b) && (c < d)
    "flip_comparisons": (-1.8, 0.0),  # 3 > a
    "omit_braces": (-2.0, 0.6),
    "comment": (-0.7, 0.3),
}


def sigmoid(logit: float) -> float:
    return 1 / (1 + exp(-logit))


@dataclass(frozen=True)
class Style:
    names: dict[str, str]  # the favourite name for each role
    habits: frozenset[str]
    indent: str
    brace_on_own_line: bool

    def names_today(self, rng: Random, roles: list[str]) -> dict[str, str]:
        """Mostly the favourite names. No two roles share a name."""
        return {r: self.names[r] if rng.random() < 0.5 else _draw_name(rng, r) for r in roles}

    def habits_today(self, rng: Random) -> set[str]:
        return {habit for habit in _HABITS if (habit in self.habits) != (rng.random() < 0.13)}


def draw_style(rng: Random, ability: float) -> Style:
    return Style(
        names={role: _draw_name(rng, role) for role in _NAMES},
        habits=frozenset(
            habit
            for habit, (base, slope) in _HABITS.items()
            if rng.random() < sigmoid(base + slope * ability)
        ),
        indent=rng.choice(["    "] * 8 + ["  ", "\t"]),
        brace_on_own_line=rng.random() < 0.75,
    )


def _draw_name(rng: Random, role: str) -> str:
    names = _NAMES[role].split()
    name = names[int(len(names) * rng.random() ** 1.5)]  # a few common names, and a long tail
    if role not in ("i", "j") and rng.random() < 0.08:
        return rng.choice(_PREFIXES) + name[0].upper() + name[1:]
    return name
