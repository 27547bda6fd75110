"""The solvers' shards, spread over the workers of a Dask cluster. Dask itself is imported only when it is used.

Each worker holds a run of the rows and an ordinary shard on them. The client runs the ordinary solver, on a shard
that merges the workers' answers. It also keeps enough to rebuild their state, so any worker may be lost.
"""
