"""The Gomocup protocol: pymcts as a brain (brain.py), and a brain as a player (opponent.py)."""
