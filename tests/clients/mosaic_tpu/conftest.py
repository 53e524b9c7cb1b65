from testkit.oracles.mosaic_tpu.compilers import libtpu, mosaic, open_passes

__all__ = ["libtpu", "mosaic", "open_passes"]
