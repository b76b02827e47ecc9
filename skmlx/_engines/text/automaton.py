"""A regular expression as a deterministic automaton that finds what Python's `re` finds.

`re` backtracks, so it prefers matches in a fixed order. A state here lists the places in the expression that are still
alive in that order, and drops those behind one that has matched. Parsing, and what each character class holds, are left
to `re` itself.
"""

import re
from collections.abc import Sequence
from re import _compiler, _parser  # type: ignore[attr-defined]
from typing import Any, NamedTuple

import numpy as np

from skmlx._runtime.jit import Array

DEAD, END_OF_TEXT = 0, 0  # a state, and a kind of character
_MATCH, _WORD_TEST = 0, 0  # a step, and a test
_MOST_STEPS, _MOST_MOVES = 256, 2**13  # past these, building would take longer than a small corpus does


class UnsupportedError(Exception):
    """The expression needs more than an automaton, or too large a one."""


class _Step(NamedTuple):
    """Read a character that passes a test, or stand at or off a word boundary, or else just fork."""

    following: list[int]  # in order of preference
    test: int | None = None
    at_boundary: bool | None = None


class Automaton(NamedTuple):
    entries: Array  # the first state, by the kind of the character before
    moves: Array  # [state, kind]: twice the next state, plus one if a match ends before this character


Kind = tuple[bool, ...]  # which tests a character passes


class Expression:
    def __init__(self, pattern: re.Pattern[str]) -> None:
        tree = _parser.parse(pattern.pattern, pattern.flags)
        self._state, self._steps = tree.state, [_Step([])]
        self._tests: dict[str, re.Pattern[str]] = {}
        self._number_of_test(_parser.parse(r"\w")[0])
        readers = [item for item in tree if item[0].name != "AT"]
        self._whole = readers[0] if len(readers) == 1 else None  # a group may capture this, and nothing less
        if not tree.getwidth()[0]:
            raise UnsupportedError
        self._first = self._sequence(tree, _MATCH)

    def _number_of_test(self, item: Any) -> int:
        self._tests[repr(item)] = _compiler.compile(_parser.SubPattern(self._state, [item]))
        return list(self._tests).index(repr(item))

    def _add(self, step: _Step) -> int:
        if len(self._steps) == _MOST_STEPS:
            raise UnsupportedError
        self._steps.append(step)
        return len(self._steps) - 1

    def _sequence(self, items: Any, then: int) -> int:
        """Add the steps for some items, which lead on to `then`, and return the first."""
        for item in reversed(items):
            then = self._item(item, then)
        return then

    def _item(self, item: Any, then: int) -> int:
        match item[0].name, item[1]:
            case "LITERAL" | "NOT_LITERAL" | "IN" | "ANY", _:
                return self._add(_Step([then], test=self._number_of_test(item)))
            case "AT", place if place.name in ("AT_BOUNDARY", "AT_NON_BOUNDARY"):
                return self._add(_Step([then], at_boundary=place.name == "AT_BOUNDARY"))
            case "BRANCH", (_, branches):
                return self._add(_Step([self._sequence(branch, then) for branch in branches]))
            case "SUBPATTERN", (group, 0, 0, body) if group is None or item is self._whole:
                return self._sequence(body, then)
            case "MAX_REPEAT" | "MIN_REPEAT" as name, (fewest, most, body) if most and body.getwidth()[0]:
                return self._repeat(body, fewest, most, 1 if name == "MAX_REPEAT" else -1, then)
        raise UnsupportedError

    def _repeat(self, body: Any, fewest: int, most: int, order: int, then: int) -> int:
        first = then
        if most == _parser.MAXREPEAT:
            first = self._add(loop := _Step([]))
            loop.following.extend([self._sequence(body, first), then][::order])
        else:
            for _ in range(most - fewest):
                first = self._add(_Step([self._sequence(body, first), then][::order]))
        for _ in range(fewest):
            first = self._sequence(body, first)
        return first

    def kind_of(self, character: str) -> Kind:
        return tuple(bool(test.match(character)) for test in self._tests.values())

    def _advance(self, places: Sequence[int], after_word: bool, kind: Kind) -> tuple[tuple[int, ...], bool]:
        """The places after one more character, and whether a match ends before it."""
        waiting, seen, reached = list(reversed(places)), set(), []
        while waiting and (place := waiting[-1]) != _MATCH:
            step = self._steps[waiting.pop()]
            if place in seen:
                continue
            seen.add(place)
            if step.test is not None:
                reached += step.following if kind[step.test] else []
            elif step.at_boundary in (None, after_word != kind[_WORD_TEST]):
                waiting += reversed(step.following)
        return tuple(dict.fromkeys(reached)), bool(waiting)

    def automaton(self, kinds: Sequence[Kind]) -> Automaton:
        """For text made of these kinds, which are numbered from one."""
        kinds = [(False,) * len(self._tests), *kinds]
        states: list[tuple[tuple[int, ...], bool]] = [((), False), ((self._first,), False), ((self._first,), True)]
        numbers, moves = {state: number for number, state in enumerate(states)}, []
        for places, after_word in states:  # which grow meanwhile
            if len(states) * len(kinds) > _MOST_MOVES:
                raise UnsupportedError
            for kind in kinds:
                reached, has_matched = self._advance(places, after_word, kind)
                if (state := (reached, bool(reached) and kind[_WORD_TEST])) not in numbers:
                    numbers[state] = len(states)
                    states.append(state)
                moves.append(2 * numbers[state] + has_matched)
        entries = np.array([1 + kind[_WORD_TEST] for kind in kinds], np.uint16)
        return Automaton(entries, np.array(moves, np.uint16).reshape(len(states), -1))
