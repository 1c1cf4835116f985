"""What this machine is: its identity, its cores and their limits."""
