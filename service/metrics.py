"""What `/metrics` reports. No label holds anything that a client chose."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

_BUCKETS_S = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"tilesat_{name}", meaning, labels, registry=registry)

        def gauge(name: str, meaning: str, *labels: str) -> Gauge:
            return Gauge(f"tilesat_{name}", meaning, labels, registry=registry)

        self.requests = counter("http_requests", "HTTP requests.", "route", "status")
        self.results = counter("results", "Results by status, errors by code.", "verb", "outcome")
        self.cache = counter("cache_requests", "Hits, misses, joins and bypasses.", "outcome")
        self.retries = counter("task_retries", "Tasks sent again after their worker was lost.")
        self.store_errors = counter("store_errors", "Failed reads and writes.", "store")
        self.in_flight = gauge("solves_in_flight", "Solves that are queued or running.")
        self.jobs = gauge("jobs_unfinished", "Jobs that are queued or running.")
        self.stored = gauge("store_bytes", "The size of the cache and of the history.", "store")
        self.seconds = Histogram(
            "tilesat_http_request_seconds",
            "The time taken to answer.",
            ["route"],
            registry=registry,
            buckets=_BUCKETS_S,
        )
