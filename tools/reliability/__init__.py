"""Hazards for boards and links. The tests meet each briefly; tools/endure and tools/fuzz, at length."""
