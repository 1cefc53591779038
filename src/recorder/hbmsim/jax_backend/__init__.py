"""Records JAX. `hooks` is the way in."""
