"""What a fit needs from its surroundings: threads, memory, other processes and the disk."""
