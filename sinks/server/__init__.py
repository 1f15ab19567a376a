"""The HTTP server: FastAPI on uvicorn, in a thread of its own."""
