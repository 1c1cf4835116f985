"""Follows values through a snippet without running it, to show which instance waits for which."""

from opbench.snippets.snippet import Strategy
from opbench.targets.model import Kind, Role
from opbench.targets.registers import SPECIAL, Register

MEMORY = "memory"


class Flow:
    """For each piece of state, the labels of the results that it waits for.

    A subclass may know better than the model what an instruction does to them.
    """

    def __init__(self):
        self.labels = {}

    def places(self, register):
        return [bit for bit in range(register.units.bit_length()) if register.units >> bit & 1]

    def of(self, register):
        return set().union(*(self.labels.get(place, ()) for place in self.places(register)))

    def effects(self, instruction):
        """The registers read and written, and whether memory is read and written."""
        memories = [operand for operand in instruction.form.operands if operand.kind is Kind.MEMORY]
        loads, stores = any(x.reads for x in memories), any(x.writes for x in memories)
        return instruction.reads(), instruction.writes(), loads, stores

    def step(self, instruction, labels=None):
        """`labels` takes the place of what the inputs wait for: it gives a written register's or MEMORY's."""
        reads, writes, loads, stores = self.effects(instruction)
        inherited = set().union(*(self.of(x) for x in reads if x.file != SPECIAL))
        inherited |= self.labels.get(MEMORY, set()) if loads else set()
        self.write(instruction, {x: labels(x) if labels else inherited for x in writes})
        if stores:
            self.labels[MEMORY] = labels(MEMORY) if labels else inherited

    def write(self, instruction, results):
        for register, labels in results.items():
            self.labels |= dict.fromkeys(self.places(register), labels)


def _turns(snippet):
    """The block twice over, cut into pieces that each start with an instance."""
    length = len(snippet.code) // snippet.instances
    starts = [length * index for index in range(snippet.instances)]
    ends = [*starts[1:], len(snippet.code)]
    return [snippet.code[start:end] for start, end in zip(starts, ends, strict=True)] * 2


def _end(instance, variable):
    return MEMORY if variable.primary.kind is Kind.MEMORY else instance.values[variable.positions[0]]


def _register_inputs(subject, instance):
    for variable in subject.registers:
        register = _end(instance, variable)
        is_value = isinstance(register, Register) and register.file != SPECIAL
        if variable.reads and is_value and variable.name not in subject.special.walks:
            yield variable, register


def chain_faults(pair, flow):
    """What is wrong with a latency snippet: a chain that is cut, or a second one that could hold it up."""
    subject, turns = pair.subject, _turns(pair.chain.snippet)
    for index, (instance, *helpers) in enumerate(turns[: len(turns) // 2 + 1]):
        if instance.form is not subject.form:
            yield f"instance {index} is {instance.form.name}"
            return
        source = _end(instance, pair.source)
        waits_for = flow.labels.get(MEMORY, ()) if source is MEMORY else flow.of(source)
        if index and (index - 1, True) not in waits_for:
            yield f"{pair.source.name} does not wait for {pair.destination.name}"
        for variable, register in _register_inputs(subject, instance):
            is_other = source is MEMORY or not register.aliases(source)
            if is_other and any(writer == index - 1 for writer, _ in flow.of(register)):
                yield f"{variable.name} also waits for the last instance"
        output = _end(instance, pair.destination)

        def label(written, index=index, output=output):
            in_memory = MEMORY in (written, output)
            return {(index, written is output if in_memory else written.aliases(output))}

        flow.step(instance, label)
        for helper in helpers:
            flow.step(helper)
    if pair.source is pair.destination and source is MEMORY and not subject.special.walks:
        addresses = {_address(turn[0], pair.source) for turn in turns}
        if len(addresses) > 1:
            yield "a chain through memory moves from one address to another"


def _address(instance, memory):
    parts = (instance.form.part(memory.name, role) for role in Role)
    return tuple(instance.value(part.name) for part in parts if part)


def shortest_chain(subject, snippet, flow):
    """The fewest instances between one and an earlier one that it waits for; None if none waits."""
    if snippet.strategy is Strategy.RECIPE:
        return None
    distances = []
    turns = _turns(snippet)
    for index, (instance, *helpers) in enumerate(turns[: len(turns) // 2 + 1]):
        for _, register in _register_inputs(subject, instance):
            distances += [index - writer for writer in flow.of(register)]
        flow.step(instance, lambda _, index=index: {index})
        for helper in helpers:
            flow.step(helper)
    return min(distances, default=None)
