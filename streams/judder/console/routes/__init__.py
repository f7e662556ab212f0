"""The console's routes. Each router or route declares the roles that may use it."""
