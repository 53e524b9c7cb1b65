"""The routes, a file a topic. The application includes the `router` of every file here."""
