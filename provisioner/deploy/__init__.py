"""The deploy: its plan, the list of its phases, and their runner."""
