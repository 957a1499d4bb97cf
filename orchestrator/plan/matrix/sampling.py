"""Chooses cells from a grid of any size: first some that hold every pair of values, then any others."""

import math
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product

from orchestrator.plan.matrix.axes import Axis
from orchestrator.plan.matrix.grid import Row, Rule
from orchestrator.problems import refusal

MAX_PAIRS = 250_000
_MAX_WORK = 4_000_000
"""Values weighed. It is counted and not timed, so that every machine accepts the same matrices."""
_BLIND_TRIES, _REPEATS_IN_A_ROW = 8, 100


@dataclass(frozen=True)
class Coverage:
    cells: int
    pairs: int
    """Pairs of values, from two axes that vary, that the exclusions leave."""
    pairs_covered: int
    cells_for_all_pairs: int


@dataclass(frozen=True)
class Sample:
    rows: list[Row]
    cover: list[Row]
    """Holds every pair, and starts as `rows` does."""
    coverage: Coverage


def draw_sample(
    axes: dict[str, Axis], rules: Sequence[Rule], count: int, seed: int, *, every_route: bool
) -> Sample:
    """At most `count` cells. With `every_route`, a cell comes with those that differ only in their route."""
    sampler = _Sampler(axes, rules, seed, every_route)
    groups = list(sampler.cover())
    if not groups:
        raise refusal("exclude", "every cell is excluded", "remove or narrow an exclusion")
    if len(groups[0][0]) > count:
        cause = f"{count} is too few for each route to meet the same cell"
        raise refusal("sample", cause, f"write {len(groups[0][0])} or more")
    cover = [row for group, _ in groups for row in group]
    rows: list[Row] = []
    covered = 0
    for group, new_pairs in groups:
        if len(rows) + len(group) > count:
            break
        rows += group
        covered += new_pairs
    else:
        others = sampler.others(set(cover))
        while len(rows) < count and (group := next(others, [])) and len(rows) + len(group) <= count:
            rows += group
    return Sample(rows, cover, Coverage(len(rows), sum(new for _, new in groups), covered, len(cover)))


class _Sampler:
    """Sets of rules, and of values numbered across all axes, are integers with a bit for each."""

    def __init__(self, axes: dict[str, Axis], rules: Sequence[Rule], seed: int, every_route: bool) -> None:
        self._sizes = [len(axis.values) for axis in axes.values()]
        self._varied = [axis for axis, size in enumerate(self._sizes) if size > 1]
        pair_count = sum(self._sizes[a] * self._sizes[b] for a, b in combinations(self._varied, 2))
        if pair_count > MAX_PAIRS:
            cause = f"the axes make {pair_count:,} pairs of values, and a sample may cover {MAX_PAIRS:,}"
            raise refusal("sample", cause, "use fewer values, or a range for a number")
        # Python keeps only `random()` the same for a seed.
        self._random = random.Random(f"sample {seed}").random
        self._route = list(axes).index("route") if every_route else None
        self._work = 0
        self._all_rules = (1 << len(rules)) - 1
        self._naming = [sum(1 << n for n, rule in enumerate(rules) if name in rule) for name in axes]
        self._matching = [
            [self._all_rules ^ naming] * size for naming, size in zip(self._naming, self._sizes, strict=True)
        ]
        for axis, name in enumerate(axes):
            for number, rule in enumerate(rules):
                for index in rule.get(name, ()):
                    self._matching[axis][index] |= 1 << number
        # A cell can still have any value of an axis that no rule names, so those axes are filled last.
        self._order = sorted(range(len(axes)), key=lambda axis: (not self._naming[axis], -self._sizes[axis]))
        self._offsets, self._unmet = {}, list[int]()
        everything = (1 << sum(self._sizes[axis] for axis in self._varied)) - 1
        for axis in self._varied:
            self._offsets[axis], size = len(self._unmet), self._sizes[axis]
            self._unmet += [everything ^ ((1 << size) - 1) << len(self._unmet)] * size

    def cover(self) -> Iterator[tuple[list[Row], int]]:
        """Groups of cells, each with the number of pairs that it is the first to hold."""
        for fixed in self._wanted():
            if row := next(self._completions(fixed, self._most_new_first), None):
                group = self._group(row)
                yield group, sum(map(self._meet, group))

    def others(self, seen: set[Row]) -> Iterator[list[Row]]:
        for row in self._draws(seen):
            if row not in seen:
                seen.update(group := self._group(row))
                yield group

    def _draws(self, seen: set[Row]) -> Iterator[Row]:
        repeats = 0
        while repeats < _REPEATS_IN_A_ROW:
            blind = (tuple(int(self._random() * n) for n in self._sizes) for _ in range(_BLIND_TRIES))
            row = next(filter(self._is_kept, blind), None) or next(self._completions({}, self._any_first))
            repeats = repeats + 1 if row in seen else 0
            yield row
        # Few cells are left, so they are listed.
        yield from self._shuffled(self._completions({}, self._any_first))

    def _wanted(self) -> Iterator[dict[int, int]]:
        """Each pair that is still unmet when its turn comes, from the longest axes down."""
        if len(self._varied) < 2:
            # There is no pair, so each value is wanted.
            axes = [axis for axis in self._varied if axis != self._route]
            yield from [{axis: index} for axis in axes for index in self._any_first(axis, {})] or [{}]
        for a, b in sorted(
            combinations(self._varied, 2), key=lambda two: -math.prod(self._sizes[x] for x in two)
        ):
            for i, j in self._shuffled(product(range(self._sizes[a]), range(self._sizes[b]))):
                if self._unmet[self._offsets[a] + i] >> self._offsets[b] + j & 1:
                    yield {a: i, b: j}

    def _completions(
        self, fixed: dict[int, int], ranked: Callable[[int, dict[int, int]], list[int]]
    ) -> Iterator[Row]:
        """The kept cells that have these values, trying each axis's values in the order of `ranked`."""
        chosen, free = dict(fixed), [axis for axis in self._order if axis not in fixed]
        undecided = [0] * (len(free) + 1)
        for depth in reversed(range(len(free))):
            undecided[depth] = undecided[depth + 1] | self._naming[free[depth]]
        dead_ends: set[tuple[int, int]] = set()

        def extend(depth: int, threats: int) -> Iterator[Row]:
            if threats & ~undecided[depth] or (depth, threats) in dead_ends:
                return
            if depth == len(free):
                yield tuple(chosen[axis] for axis in range(len(self._sizes)))
                return
            axis, row = free[depth], None
            self._spend(self._sizes[axis] + 4)
            for index in ranked(axis, chosen):
                chosen[axis] = index
                for row in extend(depth + 1, threats & self._matching[axis][index]):
                    yield row
            del chosen[axis]
            if row is None:
                dead_ends.add((depth, threats))

        return extend(0, self._threats(fixed.items()))

    def _most_new_first(self, axis: int, chosen: dict[int, int]) -> list[int]:
        if axis not in self._offsets:
            return [0]
        held = sum(1 << self._offsets[a] + index for a, index in chosen.items() if a in self._offsets)
        unmet = self._unmet[self._offsets[axis] : self._offsets[axis] + self._sizes[axis]]
        scores = [((each & held).bit_count(), each.bit_count() + self._random()) for each in unmet]
        return sorted(range(len(scores)), key=scores.__getitem__, reverse=True)

    def _any_first(self, axis: int, _: dict[int, int]) -> list[int]:
        return sorted(range(self._sizes[axis]), key=lambda _: self._random())

    def _shuffled(self, rows: Iterable[Row]) -> list[Row]:
        return sorted(rows, key=lambda _: self._random())

    def _group(self, row: Row) -> list[Row]:
        if (axis := self._route) is None:
            return [row]
        alike = ((*row[:axis], index, *row[axis + 1 :]) for index in range(self._sizes[axis]))
        return list(filter(self._is_kept, alike))

    def _meet(self, row: Row) -> int:
        values = [offset + row[axis] for axis, offset in self._offsets.items()]
        held, ends = sum(1 << value for value in values), 0
        self._spend(len(values))
        for value in values:
            ends += (self._unmet[value] & held).bit_count()
            self._unmet[value] &= ~held
        return ends // 2

    def _is_kept(self, row: Row) -> bool:
        return not self._all_rules or not self._threats(enumerate(row))

    def _threats(self, values: Iterable[tuple[int, int]]) -> int:
        """The rules that a cell with these values may match."""
        threats = self._all_rules
        for axis, index in values:
            threats &= self._matching[axis][index]
        return threats

    def _spend(self, work: int) -> None:
        self._work += work
        if self._work > _MAX_WORK:
            cause = "it would take too long to choose cells among these axes and exclusions"
            raise refusal("sample", cause, "use fewer values or exclusions, or a smaller sample")
