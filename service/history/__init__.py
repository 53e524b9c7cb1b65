"""What a server remembers for its dashboard: solves, failed requests and runs, by owner."""
