"""Where a server's calls run: worker processes, jobs, and the nodes of a cluster."""
