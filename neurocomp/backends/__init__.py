"""Back ends. Each is a module with `execute(model, job) -> Recording`."""
