"""The folder that `tilesat run` puts on PYTHONPATH. It must hold nothing but `sitecustomize`."""
