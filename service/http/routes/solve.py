from ..module_routes import verb_router

router = verb_router(
    "solve", "Annotates a module with the cheapest legal layouts, or says why there are none."
)
