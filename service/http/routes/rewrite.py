from ..module_routes import verb_router

router = verb_router("rewrite", "A Triton kernel's TTIR, rewritten to load each address once.")
