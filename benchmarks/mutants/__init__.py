"""How many small faults in the rules and the solver the tests notice."""
