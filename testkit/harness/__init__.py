"""Real servers, browsers and stand-in devices for a test to run against."""
