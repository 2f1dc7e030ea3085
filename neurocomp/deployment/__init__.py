"""Recipes: from a model to a bundle that a Loihi host can verify."""
