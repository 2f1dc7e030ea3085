"""NIR files: any tool's in, and ours out."""
