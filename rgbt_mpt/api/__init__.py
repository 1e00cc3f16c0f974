"""What each command does, as a function. `rgbt_mpt` offers these as its Python API."""
