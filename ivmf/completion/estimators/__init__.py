"""The public models. Each checks its settings, calls the four stages, and keeps the result."""
