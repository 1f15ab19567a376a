"""The routes that need the engine. Each module has a `router`, and `monitor.daemon.http` lists them."""
