"""The official scorers, and the tables made from their scores."""
