"""The models of every target but x86-64, read from tables that were made from LLVM."""
