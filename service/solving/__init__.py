"""The steps from a request to an assignment, which every verb shares."""
