"""Long checks and timings. See docs/performance.md."""
