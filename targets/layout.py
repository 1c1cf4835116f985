"""The addresses that snippets and timing loops rely on.

They are below 2 GB, so that any of them fits a 32-bit displacement, and above where the heap of
a Python that is not position-independent can start.
"""

PAGE_BYTES = 4096
LINE_BYTES = 64

DATA = 0x6000_0000
DATA_BYTES = 0x1_0000
POINTERS = (DATA + 0x4000, DATA + 0x6800)
"""Where a form's first and second memory operands point. They differ in bit 11 to avoid 4K aliasing."""

STATE_BYTES = 0x4000
STATE_IN = DATA + 0x10_0000
STATE_OUT = STATE_IN + STATE_BYTES
HARNESS_DATA = STATE_OUT + STATE_BYTES
"""The timing loop's own variables. Starts as zeros."""
HARNESS_BYTES = 4 * STATE_BYTES
"""From `STATE_IN` to the end of the loop's variables."""
