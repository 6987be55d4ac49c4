"""Fill a dataset part by part: on threads or a Dask cluster, in memory or in a Zarr store."""

from bandit_pp.execution.plan import FORMAT_VERSION, Plan, provenance
from bandit_pp.execution.run import execute
from bandit_pp.execution.threads import on_threads

__all__ = ["FORMAT_VERSION", "Plan", "execute", "on_threads", "provenance"]
