"""`install(tune=True)`: times a few forms of each kernel of an unedited program, and keeps one.

`jit` and `inductor` catch a kernel's first launch, and hand it to `search`. No form ever runs on
the program's own memory until it has won: `sandbox` runs them on `copies`, as it does for `@tune`.
In a graph of Inductor's, `workers` compile for the searches, which wait in a `backlog` until the
graph ends.
"""
