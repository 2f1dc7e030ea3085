"""Users' inputs and labels: reading them and checking their shapes."""
