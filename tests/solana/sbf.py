"""Two small on-chain programs for the tests, and just enough of an assembler to build them.

`router()` stands in for Jupiter: it takes its two version 2 route instructions, trades with one pool at a
fixed price, and enforces the minimum. `relay()` makes whatever call it is handed, as any program could.
"""

import struct
from functools import cache

_OPERATIONS = {"add": 0x07, "sub": 0x17, "mul": 0x27, "div": 0x37, "and": 0x57, "lsh": 0x67, "mov": 0xB7}
_JUMPS = {"ja": 0x05, "jeq": 0x15, "jge": 0x35, "jne": 0x55}
_MEMORY = {"ld8": 0x71, "ld16": 0x69, "ld64": 0x79, "st8": 0x73, "st64": 0x7B}
_SYSCALL = b"sol_invoke_signed_c"
_INFO = 56  # The size of a SolAccountInfo. Its key, data and flags are at 0, 24 and 48.

# Leaves the SolAccountInfos on the heap at r9, their number in r7, and the instruction's data at r8.
_PROLOGUE = """
    ld64 r7 r1 0; add r1 8; mov r9 3; lsh r9 32; mov r2 r9; mov r6 0
next:
    jeq r6 r7 parsed; ld8 r3 r1 0; jeq r3 255 fresh
    mul r3 56; add r3 r9; {copy}; add r1 8; ja step
fresh:
    mov r3 r1; add r3 8; st64 r2 r3 0; add r3 32; st64 r2 r3 32; add r3 32; st64 r2 r3 8
    add r3 16; st64 r2 r3 24; ld64 r4 r1 80; st64 r2 r4 16; ld64 r5 r1 1; st64 r2 r5 48
    add r3 r4; add r3 10255; and r3 -8; mov r1 r3
step:
    add r2 56; add r6 1; ja next
parsed:
    mov r8 r1; add r8 8
""".format(copy="; ".join(f"ld64 r4 r3 {at}; st64 r2 r4 {at}" for at in range(0, _INFO, 8)))


def assemble(source):
    """`ld64 rA rB n` reads [rB + n] into rA, and `st64 rA rB n` writes rB to [rA + n]."""
    lines, labels, code, calls = [], {}, b"", []
    for words in filter(None, map(str.split, (_PROLOGUE + source).replace(";", "\n").splitlines())):
        if words[0].endswith(":"):
            labels[words[0][:-1]] = len(lines)
        else:
            lines.append(words)
    for at, (name, *operands) in enumerate(lines):
        offset = (
            labels[operands.pop()] - at - 1
            if name in _JUMPS
            else int(operands.pop())
            if name in _MEMORY
            else 0
        )
        registers = [int(each[1:]) for each in operands if each[0] == "r"]
        number = next((int(each) for each in operands if each[0] != "r"), -1 if name == "invoke" else 0)
        opcode = (_OPERATIONS | _JUMPS | _MEMORY | {"invoke": 0x85, "exit": 0x95})[name]
        opcode |= 8 * (len(registers) == 2 and name not in _MEMORY)
        target, origin = [*registers, 0, 0][:2]
        calls += [8 * at] * (name == "invoke")
        code += struct.pack("<BBhi", opcode, target | origin << 4, offset, number)
    return _elf(code, calls)


def _elf(code, calls):
    """A shared object whose only import is the system call that invokes another program."""
    text = 64 + 2 * 56
    symbols = bytes(24) + struct.pack("<IBBHQQ", 1, 0x10, 0, 0, 0, 0)
    relocations = b"".join(struct.pack("<QII", text + at, 10, 1) for at in calls)
    strings = (b"\0" + _SYSCALL).ljust(24, b"\0")
    dynamic = text + len(code)
    at_symbols = dynamic + 5 * 16
    at_relocations = at_symbols + len(symbols) + len(strings)
    tags = struct.pack("<10Q", 17, at_relocations, 18, len(relocations), 19, 16, 6, at_symbols, 0, 0)
    names = b"\0.text\0.dynamic\0.dynsym\0.dynstr\0.rel.dyn\0.shstrtab".ljust(56, b"\0")
    body, headers = b"", bytes(64)
    for name, kind, flags, content in (
        (b".text", 1, 6, code),
        (b".dynamic", 6, 3, tags),
        (b".dynsym", 11, 2, symbols),
        (b".dynstr", 3, 2, strings),
        (b".rel.dyn", 9, 2, relocations),
        (b".shstrtab", 3, 0, names),
    ):
        at = text + len(body)
        headers += struct.pack(
            "<IIQQQQIIQQ", names.index(name), kind, flags, at, at, len(content), 0, 0, 8, 0
        )
        body += content
    header = b"\x7fELF\2\1\1".ljust(16, b"\0")
    header += struct.pack("<HHIQQQIHHHHHH", 3, 247, 1, text, 64, text + len(body), 0, 64, 56, 2, 64, 7, 6)
    for kind, flags, at, size in (1, 5, text, len(body)), (2, 6, dynamic, len(tags)):
        header += struct.pack("<IIQQQQQQ", kind, flags, at, at, at, size, size, 8)
    return header + body + headers


def token_transfer(program, source, mint, destination, authority, pool=None):
    """TransferChecked of r6 units, between accounts given by position. A pool signs by its seed."""
    metas = "\n".join(
        f"ld64 r1 r9 {account * _INFO}; st64 r10 r1 {at}; mov r1 {flags}; st64 r10 r1 {at + 8}"
        for at, account, flags in [
            (-200, source, 1),
            (-184, mint, 0),
            (-168, destination, 1),
            (-152, authority, 256),
        ]
    )
    return f"""
        {metas}
        mov r1 12; st8 r10 r1 -120; st64 r10 r6 -119
        ld64 r1 r9 {mint * _INFO + 24}; ld8 r1 r1 44; st8 r10 r1 -111
        ld64 r1 r9 {program * _INFO}; st64 r10 r1 -96; mov r1 r10; add r1 -200; st64 r10 r1 -88
        mov r1 4; st64 r10 r1 -80; mov r1 r10; add r1 -120; st64 r10 r1 -72; mov r1 10; st64 r10 r1 -64
        ld64 r1 r9 {(pool or 0) * _INFO + 24}; add r1 24; st64 r10 r1 -48; mov r1 1; st64 r10 r1 -40
        st64 r10 r1 -24; mov r1 r10; add r1 -48; st64 r10 r1 -32
        mov r1 r10; add r1 -96; mov r2 r9; mov r3 r7; mov r4 r10; add r4 -32; mov r5 {int(bool(pool))}; invoke
    """


def _route(terms, user, source, destination, mints, rest):
    """After the IDL's accounts come the venue, the pool, its authority and its two vaults.

    A pool's data is a numerator, a denominator, an amount that it takes on top, its authority's bump, and
    an amount that it counts towards the minimum and keeps, as a route that ends elsewhere does.
    """
    pool, authority, vault_in, vault_out = range(rest + 1, rest + 5)
    return f"""
        ld64 r1 r9 {pool * _INFO + 24}; ld64 r6 r1 16; ld64 r2 r8 {terms}; add r6 r2
        {token_transfer(mints + 2, source, mints, vault_in, user)}
        ld64 r1 r9 {pool * _INFO + 24}; ld64 r6 r8 {terms}; ld64 r2 r1 0; mul r6 r2; ld64 r2 r1 8; div r6 r2
        mov r3 10000; ld16 r2 r8 {terms + 16}; sub r3 r2; ld64 r2 r8 {terms + 8}; mul r3 r2
        add r3 9999; div r3 10000; jge r6 r3 enough{destination}; mov r0 6001; exit
    enough{destination}:
        ld16 r2 r8 {terms + 18}; mul r2 r6; div r2 10000; sub r6 r2; ld64 r2 r1 32; sub r6 r2
        {token_transfer(mints + 3, vault_out, mints + 1, destination, authority, pool)}
        mov r0 0; exit
    """


@cache
def router():
    return assemble(f"""
        ld8 r1 r8 0; jeq r1 209 shared
        ld64 r1 r9 {7 * _INFO}; ld64 r1 r1 0; ld64 r2 r8 -8; add r2 r8; ld64 r2 r2 0; jne r1 r2 elsewhere
        {_route(8, user=0, source=1, destination=2, mints=3, rest=10)}
    elsewhere:
        {_route(8, user=0, source=1, destination=7, mints=3, rest=10)}
    shared:
        {_route(9, user=1, source=2, destination=5, mints=6, rest=12)}
    """)


@cache
def relay():
    """Calls its first account as a program, with its other accounts and its own data."""
    return assemble("""
        mov r2 r9; mov r3 r10; add r3 -2048; st64 r10 r3 -88; mov r6 1
    more:
        jge r6 r7 ready; add r2 56; ld64 r1 r2 0; st64 r3 r1 0
        ld8 r1 r2 49; st8 r3 r1 8; ld8 r1 r2 48; st8 r3 r1 9; add r3 16; add r6 1; ja more
    ready:
        ld64 r1 r9 0; st64 r10 r1 -96; sub r6 1; st64 r10 r6 -80
        st64 r10 r8 -72; ld64 r1 r8 -8; st64 r10 r1 -64
        mov r1 r10; add r1 -96; mov r2 r9; mov r3 r7; mov r4 0; mov r5 0; invoke; mov r0 0; exit
    """)
