from ..module_routes import verb_router

router = verb_router("hints", "The edits of a Pallas kernel with which JAX alone gets our layouts.")
