"""The long-running process: its loop, its commits and the commands that reach it."""
