"""JAX's Mosaic GPU: register layouts, shared-memory transforms and tensor-memory layouts."""
