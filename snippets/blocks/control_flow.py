"""A function's control flow, from instruction to instruction, and its innermost loops."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from opbench.snippets.blocks.steps import Step
from opbench.targets.user_code import CodeRules, Flow


class Loop(NamedTuple):
    """Steps are given by their indices."""

    header: int
    """The step by which it is entered."""
    body: frozenset[int]


class ControlFlow:
    def __init__(self, rules: CodeRules, steps: Sequence[Step]) -> None:
        self.steps = steps
        self._at = {step.offset: index for index, step in enumerate(steps)}
        self.successors = [self._successors(rules, index) for index in range(len(steps))]
        """Where each step may lead. The next step comes first."""
        self.entries: set[int] = set()
        """The steps that are reached from outside."""
        self._join_unreached()
        self._first: dict[int, int] = {}
        self._last: dict[int, int] = {}
        """A depth-first search numbers each step, and all that it finds from there, within these."""
        self.finished: dict[int, int] = {}
        """A step has a higher number than those that it always runs before."""
        for entry in sorted(self.entries):
            self._search(entry)
        self.predecessors: dict[int, list[int]] = {index: [] for index in self._first}
        for index in self._first:
            for successor in self.successors[index]:
                self.predecessors[successor].append(index)

    def _successors(self, rules: CodeRules, index: int) -> list[int]:
        step = self.steps[index]
        stops = step.flow in (Flow.JUMP, Flow.RETURN) or step.code == rules.trap
        offsets = [None if stops else step.end, None if step.flow is Flow.CALL else step.destination]
        return list(dict.fromkeys(self._at[offset] for offset in offsets if offset in self._at))

    def _join_unreached(self) -> None:
        """Code that no branch names is a case of the table of jumps above it, or else another entry."""
        reached: set[int] = set()
        table = None
        for index, step in enumerate(self.steps):
            if index not in reached and not (index and step.instruction.form.mnemonic == "nop"):
                if table is None:
                    self.entries.add(index)
                else:
                    self.successors[table].append(index)
                pending = [index]
                while pending:
                    if (node := pending.pop()) not in reached:
                        reached.add(node)
                        pending += self.successors[node]
            if step.flow is Flow.JUMP and step.destination is None:
                table = index

    def _search(self, entry: int) -> None:
        self._first[entry] = len(self._first)
        stack = [(entry, iter(self.successors[entry]))]
        while stack:
            index, rest = stack[-1]
            if (following := next((x for x in rest if x not in self._first), None)) is None:
                self._last[index], self.finished[index] = len(self._first) - 1, len(self.finished)
                stack.pop()
            else:
                self._first[following] = len(self._first)
                stack.append((following, iter(self.successors[following])))

    def _inner_predecessors(self, header: int, index: int) -> list[int]:
        low, high = self._first[header], self._last[header]
        return [x for x in self.predecessors[index] if low <= self._first[x] <= high]

    def innermost_loops(self) -> Iterator[Loop]:
        headers = {index for index in self._first if self._inner_predecessors(index, index)}
        for header in sorted(headers):
            body, pending = {header}, self._inner_predecessors(header, header)
            while pending:
                if (index := pending.pop()) in body:
                    continue
                if index in headers:
                    break
                body.add(index)
                pending += self._inner_predecessors(header, index)
            else:
                yield Loop(header, frozenset(body))

    def in_order(self, indices: Iterable[int]) -> list[int]:
        """Each step comes before those that it leads to, but for a loop's way back."""
        return sorted(indices, key=self.finished.__getitem__, reverse=True)

    def way_round(self, loop: Loop) -> list[int]:
        """One trip. It avoids calls, closes as soon as it can, and else goes as the compiler laid it out."""
        calls = {index for index in loop.body if self.steps[index].flow is Flow.CALL}
        return self._way_within(loop.header, loop.body - calls) or self._way_within(loop.header, loop.body)

    def _way_within(self, header: int, allowed: frozenset[int]) -> list[int]:
        way, seen = [header], {header}
        while way and header not in self.successors[way[-1]]:
            following = next((x for x in self.successors[way[-1]] if x in allowed and x not in seen), None)
            if following is None:
                way.pop()
            else:
                way.append(following)
                seen.add(following)
        return way
