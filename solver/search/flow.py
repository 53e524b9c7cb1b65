"""Maximum flow, by Dinic's algorithm."""

from collections import defaultdict
from itertools import pairwise

from ..budget import checkpoint


class FlowGraph:
    def __init__(self) -> None:
        self._room: defaultdict[int, dict[int, int]] = defaultdict(dict)
        """What more may flow from each node to each of its neighbours."""

    def connect(self, left: int, right: int, onward: int, back: int) -> None:
        self._room[left][right] = self._room[left].get(right, 0) + onward
        self._room[right][left] = self._room[right].get(left, 0) + back

    def cut(self, supplies: dict[int, int]) -> tuple[int, set[int]]:
        """The most that can flow from the nodes with a supply to those with a negative one, and
        the fewest nodes on the suppliers' side of a least cut. Uses up the supplies."""
        flow = 0
        while True:
            sources = [node for node, supply in supplies.items() if supply > 0]
            depths, onward = self._layers(sources)
            checkpoint(len(depths))
            if not (more := sum(self._send(node, supplies, onward) for node in sources)):
                return flow, set(depths)
            flow += more

    def _layers(self, sources: list[int]) -> tuple[dict[int, int], dict[int, list[int]]]:
        """How far each node is from a source, and its neighbours that are one step further."""
        depths, onward, queue = dict.fromkeys(sources, 0), dict[int, list[int]](), list(sources)
        for node in queue:
            depth, onward[node] = depths[node] + 1, []
            for other, room in self._room[node].items():
                if room and other not in depths:
                    depths[other] = depth
                    queue.append(other)
                if room and depths[other] == depth:
                    onward[node].append(other)
        return depths, onward

    def _send(self, source: int, supplies: dict[int, int], onward: dict[int, list[int]]) -> int:
        """Drops from `onward` each edge that is full, or leads nowhere."""
        room, path, before = self._room, [source], supplies[source]
        while path and supplies[source]:
            node = path[-1]
            if supplies.get(node, 0) < 0:
                edges = list(pairwise(path))
                amount = min(supplies[source], -supplies[node], *(room[a][b] for a, b in edges))
                supplies[source] -= amount
                supplies[node] += amount
                for a, b in edges:
                    room[a][b] -= amount
                    room[b][a] += amount
                full = (n for n, (a, b) in enumerate(edges, 1) if not room[a][b])
                del path[next(full, len(path)) :]
            elif not onward[node]:
                path.pop()
                if path:
                    onward[path[-1]].pop()
            elif room[node][onward[node][-1]]:
                path.append(onward[node][-1])
            else:
                onward[node].pop()
        return before - supplies[source]
