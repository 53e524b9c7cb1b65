"""Times every verb at a usual size and at ten times that."""
