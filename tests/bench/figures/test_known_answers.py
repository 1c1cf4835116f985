"""Cases that are easy to get wrong, on a simulated core whose true figures are known."""

from dataclasses import replace

import pytest

from opbench.bench.engine.program import Doubt
from opbench.results.records.run import LatencyKind
from opbench.snippets.snippet import Strategy
from support.simulated_core import SimulatedCore, simulate
from support.x86 import X86, plan_of


def cycles(figures, *names):
    return [figures[name].cycles for name in names]


def test_an_fma_has_enough_accumulators():
    name = "vfmadd132pd ymm, ymm, ymm"
    _, figures, _ = simulate(name, latency={name: 5}, own_unit={name: 0.5})
    assert cycles(figures, "throughput", "latency op1 -> op1", "latency op3 -> op1") == [0.5, 5, 5]


def test_blendvpds_implicit_xmm0_is_never_a_throughput_snippets_destination():
    snippets = plan_of("blendvpd xmm, xmm").cases[0].parallel
    written = {register for snippet in snippets for x in snippet.code for register in x.writes()}
    assert len(written) >= 8
    assert X86.registers["xmm0"] not in written


def test_mul_has_a_latency_for_each_output_and_its_chain_through_rax_is_broken():
    name = "mul reg64"
    _, figures, _ = simulate(name, latency={name: 3, (name, "rdx"): 4}, own_unit={name: 1})
    assert cycles(figures, "latency op1 -> rax", "latency rax -> rax") == [3, 3]
    assert cycles(figures, "latency op1 -> rdx", "latency rax -> rdx") == [4, 4]
    assert (figures["throughput"].cycles, figures["throughput"].breaker) == (1, True)


def test_adcs_carry_chain_is_broken():
    _, figures, _ = simulate("adc reg64, reg64")
    assert cycles(figures, "throughput", "latency flags.cf -> flags.cf") == [0.5, 1]


def test_bt_has_a_chain_through_the_flags():
    _, figures, _ = simulate("bt reg64, reg64", own_unit={"bt reg64, reg64": 0.5})
    figure = figures["latency op1 -> flags.cf"]
    assert (figure.cycles, figure.kind, figures["throughput"].cycles) == (1, LatencyKind.EXACT, 0.5)


def test_a_loads_latency_comes_from_a_pointer_chase():
    _, figures, _ = simulate("mov reg64, mem64")
    figure = figures["latency op2.base -> op1"]
    assert (figure.cycles, figure.kind) == (4, LatencyKind.EXACT)
    assert "chase:" in figure.snippet


def test_data_in_memory_gives_only_a_bound():
    figure = simulate("add reg64, mem64")[1]["latency op2 -> op1"]
    assert figure.kind is LatencyKind.AT_MOST


def test_a_zero_idiom_is_a_variant_and_the_plain_form_keeps_its_latency():
    result, figures, _ = simulate("xor reg32, reg32")
    assert cycles(figures, "latency op1 -> op1", "latency op2 -> op1") == [1, 1]
    assert figures["latency op2 -> op1 (same register)"].kind is LatencyKind.INDEPENDENT
    assert result.traits == ("zero idiom",)


def test_an_idiom_that_the_core_lacks_is_not_reported():
    assert simulate("sub reg32, reg32")[0].traits == ()


@pytest.mark.parametrize(("truth", "traits"), [(0, ("eliminated move",)), (1, ())])
def test_an_eliminated_move_is_found_by_measuring(truth, traits):
    result, figures, _ = simulate("mov reg64, reg64", latency={"mov reg64, reg64": truth})
    assert (figures["latency op2 -> op1"].cycles, result.traits) == (truth, traits)


def test_a_move_to_itself_that_is_not_eliminated_is_a_variant(monkeypatch):
    name, time = "mov reg32, reg32", SimulatedCore.run

    def as_on_intel(core, snippet):
        core.latency[name] = int(any(len(set(x.values)) == 1 for x in snippet.code if x.form.name == name))
        return time(core, snippet)

    assert "latency op2 -> op1 (same register)" not in simulate(name, latency={name: 0})[1]
    monkeypatch.setattr(SimulatedCore, "run", as_on_intel)
    assert cycles(simulate(name)[1], "latency op2 -> op1", "latency op2 -> op1 (same register)") == [0, 1]


def test_a_form_that_stalls_the_decoders_gets_its_figures_from_sparser_code(monkeypatch):
    name, time = "add reg16, imm16", SimulatedCore.run

    def stalled_if_dense(core, snippet):
        timing = time(core, snippet)
        return replace(timing, cycles=3.0) if len(snippet.code) == snippet.instances else timing

    monkeypatch.setattr(SimulatedCore, "run", stalled_if_dense)
    _, figures, _ = simulate(name)
    assert (figures["throughput"].cycles < 0.5, figures["throughput"].breaker) == (True, True)
    assert figures["latency op1 -> op1"].cycles == 1


@pytest.mark.parametrize("name", ["cdq", "cwde", "test reg16, imm16", "imul reg16, mem16, imm16", "jb rel32"])
def test_padded_code_has_no_instruction_across_or_at_the_end_of_16_bytes(name):
    offset = 0
    for instruction in plan_of(name).cases[0].parallel[-1].code:
        start, offset = offset, offset + len(X86.encode(instruction))
        assert instruction.form.mnemonic == "nop" or start // 16 == offset // 16
    assert offset % 16 == 0 < offset


@pytest.mark.parametrize(("way_back", "kind"), [(1, LatencyKind.EXACT), (3, LatencyKind.AT_MOST)])
def test_a_compare_into_a_mask_is_chained_without_a_trip_through_general_registers(way_back, kind):
    """The helper is known to take one cycle only if a round trip takes two."""
    name = "vpcmpeqd k, zmm, zmm"
    latency = {name: 3, "kmovw reg32, k": 3, "vcmpss k, xmm, xmm, {sae}, imm8": way_back}
    figure = simulate(name, latency=latency)[1]["latency op2 -> op1"]
    assert (figure.cycles, figure.kind) == (3, kind)


def test_a_mask_is_chained_without_a_trip_through_general_registers():
    figure = simulate("vpaddd ymm{k}, ymm, ymm", latency={"kmovw k, reg32": 3})[1]["latency op1.mask -> op1"]
    assert (figure.cycles, figure.kind) == (1, LatencyKind.EXACT)


def test_an_atomic_update_is_also_tried_on_one_address():
    def places(name):
        return {len({x.value("op1.disp") for x in one.code}) for one in plan_of(name).cases[0].parallel}

    assert 1 in places("lock add mem32, reg32")
    assert 1 not in places("add mem32, reg32")


def test_an_atomic_updates_wait_for_the_last_one_is_not_taken_for_a_latency(monkeypatch):
    name, time = "lock xadd mem16, reg16", SimulatedCore.run

    def slower_on_many_addresses(core, snippet):
        timing = time(core, snippet)
        places = {x.value("op1.disp") for x in snippet.code if x.form.name == name}
        return replace(timing, cycles=max(timing.cycles, {0: 0, 1: 6.5}.get(len(places), 8)))

    monkeypatch.setattr(SimulatedCore, "run", slower_on_many_addresses)
    figures = simulate(name, latency={(name, "op1"): -5})[1]
    assert cycles(figures, "throughput", "latency op2 -> op2") == [6.5, 1]


def test_an_update_of_a_byte_is_also_tried_on_a_word_of_its_own():
    offsets = ([x.value("op1.disp") for x in one.code] for one in plan_of("sub mem8, imm8").cases[0].parallel)
    assert {second - first for first, second, *_ in offsets} == {1, 8, 64}


@pytest.mark.parametrize("is_there", [False, True])
def test_a_false_dependency_is_found_by_measuring_and_spares_the_throughput(is_there):
    name = "popcnt reg64, reg64"
    truth = {"latency": {name: 3}, "own_unit": {name: 1}, "false_dependencies": [name] * is_there}
    result, figures, _ = simulate(name, **truth)
    assert result.traits == ("false dependency on op1",) * is_there
    assert cycles(figures, "throughput", "latency op2 -> op1") == [1, 3]


def test_a_round_trip_between_register_files_gives_a_bound():
    truth = {"movq xmm, reg64": 3, "movd xmm, reg32": 3, "movq reg64, xmm": 2, "movd reg32, xmm": 2}
    figure = simulate("movq reg64, xmm", latency=truth)[1]["latency op2 -> op1"]
    assert (figure.cycles, figure.kind) == (4, LatencyKind.AT_MOST)


def test_a_slow_helpers_measured_cost_is_what_is_subtracted():
    name = "mul reg64"
    _, usual, core = simulate(name, latency={name: 3})
    slowed = {form.name: 2 for form in core.forms_run if form.mnemonic in ("mov", "movsxd", "movsx")}
    assert slowed
    _, figures, _ = simulate(name, latency={**slowed, name: 3})
    assert figures["latency op1 -> rdx"].cycles == usual["latency op1 -> rdx"].cycles == 3


@pytest.mark.parametrize("name", ["cvtsi2sd xmm, reg64", "pmovmskb reg32, xmm", "addps xmm, mem128"])
def test_an_sse2_form_needs_no_helper_from_a_later_extension(name):
    result, _, core = simulate(name)
    assert result.gaps == ()
    assert {feature for form in core.forms_run for feature in form.features} <= {"sse", "sse2"}


def test_a_divide_has_fast_and_slow_values_and_never_a_zero_divisor():
    cases = plan_of("div reg64").cases
    assert [case.subject.case.variant for case in cases] == ["fast values", "slow values"]
    assert all(any(case.subject.contents["op1"]) for case in cases)


def test_alignment_adds_three_variants_and_never_a_split_lock():
    load, locked = (plan_of(name, alignment=True) for name in ("mov reg64, mem64", "lock add mem64, reg64"))
    offsets = {case.subject.case.variant: case.subject.case.misalignment for case in load.cases}
    assert offsets == {None: 0, "unaligned": 1, "line-crossing": 60, "page-crossing": 4092}
    assert all("split lock" in case.parallel for case in locked.cases[1:])


def test_a_slowed_chain_from_a_busy_core_gives_no_stable_figure(monkeypatch):
    time = SimulatedCore.run

    def disturbed(core, snippet):
        timing = time(core, snippet)
        is_slowed = snippet.strategy is Strategy.DELAYED
        return replace(timing, cycles=timing.cycles + 0.5, doubt=Doubt.NEIGHBOUR) if is_slowed else timing

    monkeypatch.setattr(SimulatedCore, "run", disturbed)
    name = "imul reg64, reg64"
    _, figures, _ = simulate(name, latency={name: 2}, own_unit={name: 2})
    assert not figures["latency op2 -> op1"].stable


@pytest.mark.parametrize(("truth", "read"), [(-9, None), (1, 1)])
def test_the_cycle_that_helpers_wait_behind_microcode_is_not_taken_for_a_latency(monkeypatch, truth, read):
    name, time = "shrd reg64, reg64, imm8", SimulatedCore.run

    def issued_alone(core, snippet):
        timing = time(core, snippet)
        names = {x.form.name for x in snippet.code}
        return replace(timing, cycles=max(timing.cycles, 2)) if names > {name} else timing

    monkeypatch.setattr(SimulatedCore, "run", issued_alone)
    figures = simulate(name, latency={(name, "flags.cf"): truth}, own_unit={name: 1})[1]
    assert figures["latency op2 -> flags.cf"].cycles == read


def with_late_links(monkeypatch, name, is_late, cycles):
    """Blocks that have the form, and for which `is_late` holds, take so many cycles more for an instance."""
    time = SimulatedCore.run

    def late(core, snippet):
        timing = time(core, snippet)
        has_form = any(x.form.name == name for x in snippet.code)
        return replace(timing, cycles=timing.cycles + cycles * (has_form and is_late(snippet)))

    monkeypatch.setattr(SimulatedCore, "run", late)


def test_two_cycles_that_only_a_larger_ring_takes_are_no_latency(monkeypatch):
    name = "vpaddd ymm, ymm, ymm"
    with_late_links(monkeypatch, name, lambda x: bool(x.bursts) and len(x.code) > 2, 1)
    assert simulate(name)[1]["latency op2 -> op1"].cycles == 1


def test_a_full_window_is_not_taken_for_a_dependency(monkeypatch):
    name, time = "shrd reg64, reg64, imm8", SimulatedCore.run

    def in_a_small_window(core, snippet):
        timing = time(core, snippet)
        helpers = len(snippet.code) / snippet.instances - 1
        is_full = any(x.form.name == name for x in snippet.code) and snippet.strategy is Strategy.DELAYED
        return replace(timing, cycles=max(timing.cycles, min(helpers, 7.2))) if is_full else timing

    monkeypatch.setattr(SimulatedCore, "run", in_a_small_window)
    figures = simulate(name, latency={(name, "flags.cf"): -99}, own_unit={name: 3})[1]
    assert figures["latency op2 -> flags.cf"].kind is LatencyKind.INDEPENDENT


def test_a_chain_that_is_late_in_a_full_scheduler_has_both_figures(monkeypatch):
    name = "paddb xmm, xmm"
    assert not any(x.variant for x in simulate(name)[0].latency)
    with_late_links(monkeypatch, name, lambda x: x.fills_scheduler, 1)
    figures = simulate(name)[1]
    assert cycles(figures, "latency op2 -> op1", "latency op2 -> op1 (full scheduler)") == [1, 2]
    assert all(figure.stable and not figure.also for figure in figures.values())


@pytest.mark.parametrize(("late", "stable"), [(0.4, []), (0.55, [False]), (0.8, [True])])
def test_a_variant_that_the_next_sweep_may_miss_is_not_stable(monkeypatch, late, stable):
    name = "pshufd xmm, xmm, imm8"
    with_late_links(monkeypatch, name, lambda x: x.fills_scheduler and x.instances == 2, late)
    assert [x.stable for x in simulate(name)[0].latency if x.variant] == stable


def test_a_chain_through_memory_has_no_full_scheduler(monkeypatch):
    name = "add mem64, reg64"
    with_late_links(monkeypatch, name, lambda x: x.fills_scheduler, 50)
    assert not any(x.variant for x in simulate(name)[0].latency)


def test_a_fraction_stays_as_it_was_measured_and_is_no_bound(monkeypatch):
    name = "imul reg64, reg64"
    with_late_links(monkeypatch, name, lambda x: bool(x.bursts), 0.4)
    figure = simulate(name, latency={name: 3})[1]["latency op2 -> op1"]
    assert (figure.cycles, figure.kind, figure.spread, figure.also) == (3.4, LatencyKind.EXACT, 0, ())


def test_one_late_link_in_a_burst_is_left_out_by_short_windows(monkeypatch):
    name = "imul reg64, reg64"
    with_late_links(monkeypatch, name, lambda x: bool(x.bursts) and x.bursts[0] <= 9 < x.bursts[1], 0.3)
    assert simulate(name, latency={name: 3})[1]["latency op2 -> op1"].cycles == 3


def test_other_speeds_are_those_of_the_figures_own_code(monkeypatch):
    name, time = "imul reg64, reg64", SimulatedCore.run

    def slower_at_times(core, snippet):
        timing = time(core, snippet)
        return replace(timing, also=(timing.cycles + 1,) * (snippet.strategy is Strategy.ROTATION))

    monkeypatch.setattr(SimulatedCore, "run", slower_at_times)
    figures = simulate(name, latency={name: 3})[1]
    assert {name: x.also for name, x in figures.items() if x.also} == {"latency op2 -> op1": (4,)}
    assert figures["latency op2 -> op1"].kind is LatencyKind.EXACT


def test_a_merge_that_is_slower_than_its_ring_does_not_pass_for_another_inputs_latency(monkeypatch):
    name, run = "vpaddd ymm{k}, ymm, ymm", SimulatedCore.run

    def slow_merge(core, snippet):
        timing = run(core, snippet)
        is_own = all(x.form.name == name for x in snippet.code) and snippet.bursts
        return replace(timing, cycles=max(timing.cycles, 4 / snippet.instances)) if is_own else timing

    monkeypatch.setattr(SimulatedCore, "run", slow_merge)
    assert cycles(simulate(name)[1], "latency op1 -> op1", "latency op2 -> op1") == [4, 1]


def test_an_immediate_that_changes_the_time_is_found_by_trying(monkeypatch):
    name, run = "vextractf128 xmm, ymm, imm8", SimulatedCore._run

    def by_half(core, instruction, ready):
        if instruction.form.name == name:
            core.latency[name] = 3 if instruction.value("op3") & 1 else 1
        return run(core, instruction, ready)

    assert not any("immediate" in figure for figure in simulate(name)[1])
    monkeypatch.setattr(SimulatedCore, "_run", by_half)
    figures = simulate(name)[1]
    assert cycles(figures, "latency op2 -> op1", "latency op2 -> op1 (immediate 0)") == [3, 1]


@pytest.mark.parametrize("truth", [2, 8])
def test_a_gathers_throughput_is_not_taken_for_its_latency(truth):
    name = "vpgatherdd ymm, vm32y, ymm"
    figure = simulate(name, latency={name: truth}, own_unit={name: 8})[1]["latency op1 -> op1"]
    assert (figure.cycles, figure.kind) == (truth, LatencyKind.EXACT)
