from ..module_routes import verb_router

router = verb_router(
    "why", "Says why a value has its layout, and what another would cost or break."
)
