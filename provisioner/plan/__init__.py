"""Decides what a deploy will do, from a spec and from what was seen on the host. Nothing here has effects.

Start at `planner.make_plan`, which returns a `cluster.Plan`.
"""
