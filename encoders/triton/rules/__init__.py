"""One rule for each op. Importing this package registers those that all vendors share."""
