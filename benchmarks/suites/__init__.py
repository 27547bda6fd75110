"""One module a suite. Each has ``run(options)``, which prints Markdown tables."""
