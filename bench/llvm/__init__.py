"""LLVM's tools, and its models of CPUs."""
