"""How long one launch of a kernel takes, and whether it fits the chip, from its TTGIR.

`occurrences` says how often the launch runs each op. The rules' work, weighted so, is its
`workload`, which `durations` turns into seconds. `forecast` is the way in.
"""
