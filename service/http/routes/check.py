from ..module_routes import verb_router

router = verb_router("check", "Verifies and prices the layouts that a module already has.")
