"""Writes a right answer to a problem in one student's style: their names, layout and habits."""

import re
from dataclasses import dataclass
from math import exp
from random import Random
from typing import NamedTuple

from pktjax.simulation.problems import Problem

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

_OPERAND = r"\w+(?:\.length|\[\w+\])?"
# Only whole comparisons, so that rewriting one cannot change what binds to what.
_COMPARISON = re.compile(
    rf"((?:\(|&& |\|\| |return ))({_OPERAND}) ([<>]=?) ({_OPERAND})(?=[);]| &&| \|\|)"
)
_DECLARATION = re.compile(r"(\w+(?:\[\])?) (\w+) = (.*)")
_COMMENTS = (
    "this has to be checked first",
    "not sure about this part yet",
    "same idea as the example in the lecture",
    "this takes care of the other cases",
)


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


class Statement(NamedTuple):
    text: str
    body: list["Statement"]


class Solution(NamedTuple):
    lines: list[str]
    statements: list[int]  # the lines before which another statement could stand
    optional: list[range]  # the lines of each `if` or loop without which it still compiles


def write_solution(rng: Random, problem: Problem, style: Style) -> Solution:
    habits = style.habits_today(rng)
    text = rng.choice(problem.solutions)
    text = re.sub(r"\{(.*?)\}", lambda match: rng.choice(match[1].split(" ~ ")), text)
    names = style.names_today(rng, ["result", *dict.fromkeys(re.findall(r"\$(\w+)", text))])
    if "$result" in text:
        habits.discard("name_the_result")
    text = re.sub(r"\$(\w+)", lambda match: names[match[1]], text)
    body = _nest(_reword(text, problem.signature, habits))

    returns = problem.signature.split()[0]
    if "name_the_result" in habits and " " in (value := body[-1].text.removeprefix("return ")):
        body[-1:] = _simple(f"{returns} {names['result']} = {value}", f"return {names['result']};")
    if returns != "boolean":
        habits.discard("branch_to_return_boolean")
    method = Statement(f"public {problem.signature}", _restructure(body, habits))

    solution = Solution([], [], [])
    _lay_out([method], solution, style, habits, depth=0)
    if "comment" in habits:
        solution.lines[rng.choice(solution.statements)] += f" // {rng.choice(_COMMENTS)}"
    return solution


def _reword(text: str, signature: str, habits: set[str]) -> str:
    """Applies the habits that stay within a line."""
    if "flip_comparisons" in habits:
        flipped = str.maketrans("<>", "><")
        text = _COMPARISON.sub(lambda m: f"{m[1]}{m[4]} {m[3].translate(flipped)} {m[2]}", text)
    if "bracket_comparisons" in habits:
        text = "\n".join(
            _COMPARISON.sub(r"\1(\2 \3 \4)", line) if "&&" in line or "||" in line else line
            for line in text.splitlines()
        )
    if "compare_to_true" in habits:
        for flag in re.findall(r"boolean (\w+)[,)]", signature):
            text = re.sub(rf"(!?)\b{flag}\b", lambda m: _compare_to_true(m[0]), text)
    if "spell_out_updates" in habits:
        text = re.sub(r"(\w+) (\+|[-*/](?== \w+[;)]))= ", r"\1 = \1 \2 ", text)
        text = re.sub(r"(\w+)([-+])\2;", r"\1 = \1 \2 1;", text)
    return text


def _compare_to_true(test: str) -> str:
    return f"{test[1:]} == false" if test[0] == "!" else f"{test} == true"


def _simple(*texts: str) -> list[Statement]:
    return [Statement(text, []) for text in texts]


def _nest(text: str) -> list[Statement]:
    blocks: list[list[Statement]] = [[]]
    for line in text.splitlines():
        statement = Statement(line.lstrip(), [])
        depth = (len(line) - len(statement.text)) // 2
        blocks[depth].append(statement)
        blocks[depth + 1 :] = [statement.body]
    return blocks[0]


def _restructure(block: list[Statement], habits: set[str]) -> list[Statement]:
    """Applies the habits that change the shape of a block, from its end to its start."""
    rest: list[Statement] = []
    for text, inner in reversed(block):
        body = _restructure(inner, habits) if inner else []
        new = [Statement(text, body)]
        if text.startswith("if") and not _continues_if(rest):
            if "else_after_return" in habits and rest and inner[-1].text.startswith("return"):
                rest = _as_else(rest)
            elif "nest_conditions" in habits and re.fullmatch(r"if \([^(|]* && [^(|]*\)", text):
                first, second = text.split(" && ", 1)
                new = [Statement(f"{first})", [Statement(f"if ({second}", body)])]
        elif text.startswith("for") and "while_loops" in habits and ";" in text:
            start, condition, step = text[len("for (") : -1].split("; ")
            loop = Statement(f"while ({condition})", body + _simple(f"{step};"))
            new = [*_simple(f"{start};"), loop]
        elif text.startswith("return") and "branch_to_return_boolean" in habits:
            if " " in (condition := text[len("return ") : -1]):
                branch = Statement(f"if ({condition})", _simple("return true;"))
                new = [branch, Statement("else", _simple("return false;"))]
        elif "declare_first" in habits and (match := _DECLARATION.fullmatch(text)):
            new = _simple(f"{match[1]} {match[2]};", f"{match[2]} = {match[3]}")
        rest = new + rest
    return rest


def _continues_if(following: list[Statement]) -> bool:
    return bool(following) and following[0].text.startswith("else")


def _as_else(block: list[Statement]) -> list[Statement]:
    first, *others = block
    if first.text.startswith("if") and all(s.text.startswith("else") for s in others):
        return [Statement(f"else {first.text}", first.body), *others]
    return [Statement("else", block)]


def _lay_out(
    block: list[Statement], solution: Solution, style: Style, habits: set[str], depth: int
) -> None:
    lines, margin = solution.lines, style.indent * depth
    for position, (text, body) in enumerate(block):
        first = len(lines)
        if depth and not text.startswith("else"):
            solution.statements.append(first)
        if not body:
            lines.append(margin + text)
        elif "omit_braces" in habits and depth and len(body) == 1 and not body[0].body:
            lines += [margin + text, margin + style.indent + body[0].text]
        else:
            lines += (
                [margin + text, margin + "{"] if style.brace_on_own_line else [f"{margin}{text} {{"]
            )
            _lay_out(body, solution, style, habits, depth + 1)
            lines.append(margin + "}")
        if text.startswith(("if", "for", "while")) and not _continues_if(block[position + 1 :]):
            solution.optional.append(range(first, len(lines)))
