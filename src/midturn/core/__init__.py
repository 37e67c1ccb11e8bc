"""The runtime: journal, inbox, leases, jobs and the loop. It imports nothing from the other folders."""
