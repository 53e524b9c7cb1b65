"""How a request reaches the engine: in this process, or over HTTP."""
