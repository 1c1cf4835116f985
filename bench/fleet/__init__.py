"""Sweeps many machines through a Dask cluster. Only `opbench fleet` imports this.

Where the command runs, `coordinator` gives out the forms of each `group` to the workers in a `roster`.
On each worker, `relay` passes its requests on to an `agent`, a process that sweeps as `opbench sweep` does.
`cluster` joins a cluster or starts one, whose workers are `node`s that `local` or `ssh` launches.
"""
