"""What a server remembers for its dashboard: solves, failed requests and runs, by owner."""

from .solves import History
from .summaries import Outcome

__all__ = ["History", "Outcome"]
