"""The quick looks that spare most blocks the search for chains never miss what that search would find."""

import random

import pytest

from opbench.snippets.blocks.addresses import may_reload
from opbench.snippets.blocks.straighten import read_block
from opbench.snippets.sources.source import Source
from opbench.targets import registry
from opbench.targets.footprints import carried_units

pytest.importorskip("support.x86")

PIECES = {
    "4889f7": "mov rdi, rsi",
    "4883c708": "add rdi, 8",
    "4801f8": "add rax, rdi",
    "4889c6": "mov rsi, rax",
    "31c0": "xor eax, eax",
    "488b07": "mov rax, [rdi]",
    "8b4604": "mov eax, [rsi+4]",
    "488b3c24": "mov rdi, [rsp]",
    "488b4500": "mov rax, [rbp]",
    "488b0500010000": "mov rax, [rip+0x100]",
    "48890502010000": "mov [rip+0x102], rax",
    "488906": "mov [rsi], rax",
    "48894708": "mov [rdi+8], rax",
    "ff07": "inc dword ptr [rdi]",
    "4889e5": "mov rbp, rsp",
    "4889ec": "mov rsp, rbp",
    "c9": "leave",
    "50": "push rax",
    "5e": "pop rsi",
    "48894500": "mov [rbp], rax",
}


def test_on_random_blocks():
    chance, spared = random.Random(0), [0, 0]
    for _ in range(3000):
        pieces = chance.choices(list(PIECES), k=chance.randint(1, 6))
        block = read_block(registry.host(), Source("", bytes.fromhex("".join(pieces))))
        text = [PIECES[x] for x in pieces]
        if not may_reload(block.rules, block.steps):
            spared[0] += 1
            assert not list(block.addresses.forwardings()), text
            if not carried_units([(x.reads, x.writes) for x in block.footprints]):
                spared[1] += 1
                assert not block.chains, text
    assert spared[0] > 1000 and spared[1] > 500
