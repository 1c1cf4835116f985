"""Reads what was found of a simulated CPU's ports in that CPU's own terms."""


def findings_of(counter, names):
    return zip(names, counter.find(dict.fromkeys(names)), strict=True)


def find(counter, name, pace=None):
    return counter.find({name: pace})[0]


def renamed(cpu, layout):
    """Each set of the layout as the CPU's own, after checking that one renaming of ports makes them so."""
    own = {ports: cpu.forms[forms[0]][0] for ports, forms in layout.blockers.items()}
    bits = range(max(own).bit_length())
    ours = [[bool(ports >> bit & 1) for ports in own] for bit in bits]
    theirs = [[port in ports for ports in own.values()] for port in set("".join(own.values()))]
    assert sorted(ours) == sorted(theirs)
    return own


def uops_found(own, finding):
    return sorted(own[ports] for ports, count in finding.uops.items() for _ in range(count))
